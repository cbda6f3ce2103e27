"""The one place where models, methods and judges are put together, for the commands and for Python."""
