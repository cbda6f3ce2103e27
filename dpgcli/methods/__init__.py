"""The ways of answering a prompt. Importing a family's module registers its methods."""

from dpgcli.methods import baselines, in_context, rewritten

__all__ = ["baselines", "in_context", "rewritten"]
