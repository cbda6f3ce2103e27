"""The judges, which compare answers in pairs or rate them one at a time."""
