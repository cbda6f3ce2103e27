"""The ways of answering a prompt. Importing a family's module registers its methods."""

from dpgcli.methods import ask_rewrite, baselines, best_of_n, default, in_context, vote

__all__ = ["ask_rewrite", "baselines", "best_of_n", "default", "in_context", "vote"]
