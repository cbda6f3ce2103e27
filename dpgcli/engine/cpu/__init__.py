"""The paged engine's steps on a CPU."""
