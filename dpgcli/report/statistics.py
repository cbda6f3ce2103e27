"""The statistics behind a report. Pure functions; rates are percentages, for side a."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Z95 = 1.959964
Z999 = 3.290527
RESAMPLES = 1000
FEWEST_EACH_WAY = 5  # pairs in which each side is the longer, for a length adjustment; and at least 5%

Floats = NDArray[np.float64]


def win_rate(wins: int, losses: int, ties: int) -> float | None:
    n = wins + losses + ties
    return 100 * (wins + ties / 2) / n if n else None


def win_interval(wins: int, losses: int, ties: int) -> tuple[float, float]:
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
    mean, degrees = float(np.mean(values)), len(values) - 1
    # Student's t: exact values where the expansion is poor, then the expansion.
    t = {1: 12.706, 2: 4.303, 3: 3.182}.get(
        degrees
    ) or Z95 + 2.3723 / degrees + 2.8225 / degrees**2 + 2.556 / degrees**3
    margin = t * float(np.std(values, ddof=1)) / math.sqrt(len(values))
    return mean, mean - margin, mean + margin


def length_adjusted(
    scores: Sequence[float], lengths_a: Sequence[int], lengths_b: Sequence[int], resamples: int = RESAMPLES
) -> tuple[float, float, float] | None:
    """The win rate at equal length, with a bootstrap interval over prompts. None if it cannot be told.

    It is the intercept of a logistic fit of the score (1, 1/2 or 0) on the relative gap in length.
    The gap is not centred: that would leave its mean in the intercept.
    """
    a, b = np.array(lengths_a, float), np.array(lengths_b, float)
    gap = (a - b) / np.maximum(a + b, 1)
    fewest = max(FEWEST_EACH_WAY, 0.05 * len(gap))
    if min((gap >= 0).sum(), (gap <= 0).sum()) < fewest:
        return None
    # Alike prompts are fitted as one weighted point, so the time does not grow with their number.
    cells, counts = np.unique(np.stack([np.round(gap * 400) / 400, scores]), axis=1, return_counts=True)
    drawn = np.random.default_rng(0).multinomial(len(gap), counts / len(gap), resamples)
    rates = 100 * _sigmoid(_intercepts(cells[0], cells[1], np.vstack([counts, drawn]).astype(float)))
    low, high = np.percentile(rates[1:] if resamples else rates, [2.5, 97.5])
    return float(rates[0]), float(low), float(high)


def _sigmoid(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def _intercepts(x: Floats, y: Floats, weights: Floats) -> Floats:
    """Newton's method on every row of `weights` [fits, points] at once."""
    penalty = np.array([1e-2, 1e-4])  # only enough to keep a perfect split finite
    design = np.stack([np.ones_like(x), x], axis=1)
    products = (design[:, :, None] * design[:, None, :]).reshape(-1, 4)
    fit = np.zeros((len(weights), 2))
    for _ in range(50):
        p = _sigmoid(fit @ design.T)
        gradient = (weights * (y - p)) @ design - penalty * fit
        curvature = ((weights * p * (1 - p)) @ products).reshape(-1, 2, 2) + np.diag(penalty)
        step = np.linalg.solve(curvature, gradient[:, :, None])[:, :, 0]
        fit += step
        if np.abs(step).max() < 1e-4:
            break
    return fit[:, 0]


@dataclass(frozen=True)
class Position:
    """What the order of the answers did to a judge."""

    first_rate: float  # of rounds that picked a side, those that picked the one shown first
    biased: bool  # that rate is measurably not 50
    reads: bool  # there is strong evidence that the answers themselves matter to it
    orders_agree: float | None


def position(prompts: Sequence[Sequence[tuple[str, str]]]) -> Position | None:
    """`prompts` holds, for each prompt, its rounds as (the side shown first, the choice)."""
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
