"""The ways of answering a prompt. Importing a family's module registers its methods."""

from dpgcli.methods import baselines, best, default, in_context, rewritten, vote

__all__ = ["baselines", "best", "default", "in_context", "rewritten", "vote"]
