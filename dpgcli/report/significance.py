"""The test behind every claim that one contestant is better than another.

It is an exact sign test over prompts, in which each missing verdict counts against the leader. All of a
report's tests are then corrected together, so that it makes any false claim at most 5% of the time.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpgcli.report.statistics import Floats, Ints, prompt_means

ALPHA = 0.05
# Of the chance of a false claim, this share goes to the pairs that appear only in a ranking.
RANKING_SHARE = 0.2


@dataclass(frozen=True)
class Battles:
    """Verdicts as arrays. Contestants are numbered from 0, and `score` is 1, 1/2 or 0 for `a`, or NaN."""

    a: Ints
    b: Ints
    prompt: Ints
    score: Floats

    @property
    def contestants(self) -> int:
        return int(max(self.a.max(initial=1), self.b.max(initial=1))) + 1

    def judged(self) -> "Battles":
        return self.where(~np.isnan(self.score))

    def where(self, kept: NDArray[np.bool_]) -> "Battles":
        return Battles(self.a[kept], self.b[kept], self.prompt[kept], self.score[kept])


class Lead(NamedTuple):
    direction: int  # 1 if the first of the pair leads, -1 if the second does, and 0 if neither surely does
    p_value: float


class _Margins(NamedTuple):
    """A contestant's margin over each opponent on each prompt, if missing verdicts are lost or are won."""

    keys: Ints  # prompt * contestants + opponent
    worst: Floats
    best: Floats


def sign_test(wins: int, losses: int) -> float:
    """The exact two-sided p-value of the wins and losses, if both are equally likely."""
    n, steps = wins + losses, np.arange(1, min(wins, losses) + 1)
    log_binomials = np.concatenate([[0.0], np.cumsum(np.log((n - steps + 1) / steps))])
    return min(1.0, 2 * math.exp(np.logaddexp.reduce(log_binomials) - n * math.log(2)))


def leads(battles: Battles, pairs: Iterable[tuple[int, int]]) -> list[Lead]:
    """Test each pair of contestants.

    A prompt goes to the one that did better on it, against the other and against opponents that both met.
    """
    count = battles.contestants
    margins = [_margins(battles, contestant, count) for contestant in range(count)]
    return [_lead(margins[one], margins[other], count) for one, other in pairs]


def _margins(battles: Battles, contestant: int, count: int) -> _Margins:
    mine = (battles.a == contestant) | (battles.b == contestant)
    is_a, prompts = battles.a[mine] == contestant, battles.prompt[mine]
    opponents = np.where(is_a, battles.b[mine], battles.a[mine])
    margins = (2 * battles.score[mine] - 1) * np.where(is_a, 1, -1)
    # Each contestant also ties with itself, which makes a direct meeting one more opponent in common.
    keys = np.concatenate([prompts * count + opponents, prompts * count + contestant])
    margins = np.concatenate([margins, np.zeros(len(prompts))])
    distinct, worst = prompt_means(keys, np.nan_to_num(margins, nan=-1))
    return _Margins(distinct, worst, prompt_means(keys, np.nan_to_num(margins, nan=1))[1])


def _lead(one: _Margins, other: _Margins, count: int) -> Lead:
    shared, here, there = np.intersect1d(one.keys, other.keys, assume_unique=True, return_indices=True)
    at_worst = {1: one.worst[here] - other.best[there], -1: other.worst[there] - one.best[here]}
    for direction, gaps in at_worst.items():
        by_prompt = prompt_means(shared // count, gaps)[1].round(9)
        if (wins := int((by_prompt > 0).sum())) > (losses := int((by_prompt < 0).sum())):
            return Lead(direction, sign_test(wins, losses))
    return Lead(0, 1.0)


def corrected(compared: Sequence[Lead], only_ranked: Sequence[Lead]) -> tuple[list[Lead], list[Lead]]:
    """The same leads, with p-values that allow for all the others, by Holm's weighted method."""
    every = [*compared, *only_ranked]
    weights = [(1 - RANKING_SHARE) / len(compared) for _ in compared]
    weights += [RANKING_SHARE / len(only_ranked) for _ in only_ranked]
    remaining, highest = sum(weights), 0.0
    for index in sorted(range(len(every)), key=lambda index: every[index].p_value / weights[index]):
        highest = max(highest, every[index].p_value * remaining / weights[index])
        every[index] = every[index]._replace(p_value=min(1.0, highest))
        remaining -= weights[index]
    return every[: len(compared)], every[len(compared) :]
