"""What verdicts, ratings and answers add up to, and the views of it."""
