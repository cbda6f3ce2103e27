"""The paged engine's steps on an NVIDIA GPU."""
