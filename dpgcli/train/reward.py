"""Naming the judge that scores a run's answers."""

from dpgcli.judge.function import names_function


def reward_name(given: str) -> str:
    """`given` as the name of a judge. A bare name is a reward model's."""
    return given if names_function(given) else f"reward:{given.removeprefix('reward:')}"
