"""Reading users' files into records, and writing JSONL safely."""
