"""An OpenAI-compatible server that applies a method to each request."""
