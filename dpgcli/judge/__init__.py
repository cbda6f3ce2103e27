"""Comparing answers in pairs, and rating them one at a time."""
