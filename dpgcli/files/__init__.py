"""Reading users' files as prompts and answers, and writing records."""
