"""Better answers from any LLM through derived prompts, and the statistics to check them."""
