"""The statistics behind a report. Pure functions; rates are percentages, for side a."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Z95 = 1.959964
Z999 = 3.290527

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Interval = tuple[float, float]


def win_rate(wins: float, losses: float, ties: float) -> float | None:
    n = wins + losses + ties
    return 100 * (wins + ties / 2) / n if n else None


def win_interval(wins: float, losses: float, ties: float) -> Interval:
    """Tango's 95% score interval for wins minus losses, as a win rate. With no ties it is Wilson's."""
    n = wins + losses + ties
    if not n:
        return 0.0, 100.0

    def rejected(net: float) -> bool:
        b = (2 * n - wins + losses) * net - wins - losses
        loss_share = (math.sqrt(max(0, b * b + 8 * n * losses * net * (1 - net))) - b) / (4 * n)
        return (wins - losses - n * net) ** 2 > Z95**2 * n * (2 * loss_share + net * (1 - net))

    def edge(outside: float) -> float:
        inside = (wins - losses) / n
        for _ in range(40):
            middle = (inside + outside) / 2
            inside, outside = (inside, middle) if rejected(middle) else (middle, outside)
        return 50 + 50 * inside

    return edge(-1.0), edge(1.0)


def mean_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The mean, and its 95% interval. Needs two values."""
    mean = float(np.mean(values))
    margin = student_t(len(values) - 1) * float(np.std(values, ddof=1)) / math.sqrt(len(values))
    return mean, mean - margin, mean + margin


def student_t(degrees: int) -> float:
    """The 97.5th percentile of Student's t: exact values where the expansion is poor, then the expansion."""
    exact = {1: 12.706, 2: 4.303, 3: 3.182}
    return exact.get(degrees) or Z95 + 2.3723 / degrees + 2.8225 / degrees**2 + 2.556 / degrees**3


def prompt_weights(prompts: Ints) -> Floats:
    """A weight for each row, such that the rows of one prompt together count once."""
    _, places, repeats = np.unique(prompts, return_inverse=True, return_counts=True)
    return 1.0 / repeats[places]


def prompt_means(prompts: Ints, values: Floats) -> tuple[Ints, Floats]:
    """The distinct prompts in order, and the mean of the values of each."""
    distinct, places, repeats = np.unique(prompts, return_inverse=True, return_counts=True)
    return distinct, np.bincount(places, values, len(distinct)).astype(np.float64) / repeats


def weighted_counts(scores: Floats, weights: Floats) -> tuple[float, float, float]:
    """The wins, losses and ties among scores of 1, 0 and 1/2."""
    wins, losses, ties = (round(float(weights[scores == score].sum()), 9) for score in (1, 0, 0.5))
    return wins, losses, ties


@dataclass(frozen=True)
class Position:
    """What the order of the answers did to a judge."""

    first_rate: float  # of rounds that picked a side, those that picked the one shown first
    biased: bool  # that rate is measurably not 50
    reads: bool  # there is strong evidence that the answers themselves matter to it
    orders_agree: float | None


def position(prompts: Sequence[Sequence[tuple[str, str]]]) -> Position | None:
    """Whether a judge favours a position, heeds the answers, and agrees with itself across the orders.

    `prompts` holds, for each prompt, its rounds as (the side shown first, the choice).
    """
    shown: dict[str, Counter[str]] = {"a": Counter(), "b": Counter()}
    twice: Counter[tuple[str, ...]] = Counter()
    for rounds in prompts:
        for side, choice in rounds:
            shown[side][choice] += 1
        if len(rounds) == 2:
            twice[tuple(choice for _, choice in sorted(rounds))] += 1
    first, second = shown["a"]["a"] + shown["b"]["b"], shown["a"]["b"] + shown["b"]["a"]
    if not first + second:
        return None
    # A judge that sees only position picks the first answer equally often, whichever side that is...
    evidence = [_association(shown["a"]["a"], shown["a"]["b"], shown["b"]["b"], shown["b"]["a"])]
    # ...and its two verdicts on a prompt name the same side no more often than chance has it.
    evidence.append(max(0, _association(twice["a", "a"], twice["a", "b"], twice["b", "a"], twice["b", "b"])))
    agreeing = sum(count for (one, other), count in twice.items() if one == other)
    return Position(
        100 * first / (first + second),
        abs(first - second) > Z95 * math.sqrt(first + second),
        max(map(abs, evidence)) > Z999,
        100 * agreeing / twice.total() if twice else None,
    )


def _association(a: int, b: int, c: int, d: int) -> float:
    """The z score of the table [[a, b], [c, d]] against independence."""
    margins = (a + b) * (c + d) * (a + c) * (b + d)
    return (a * d - b * c) * math.sqrt((a + b + c + d) / margins) if margins else 0.0


def agreement(verdicts: Sequence[tuple[str, str]]) -> tuple[float, float | None]:
    """How often two judges gave the same verdict, and Cohen's kappa."""
    n = len(verdicts)
    same = sum(one == other for one, other in verdicts) / n
    ones, others = (Counter(side) for side in zip(*verdicts, strict=True))
    chance = sum(ones[choice] * others[choice] for choice in ones) / n**2
    return 100 * same, (same - chance) / (1 - chance) if chance < 1 else None
