"""Adjusting for style: what the verdicts would be between answers of equal length and formatting.

The gaps in style join the contestants' scores in a logistic fit. They are not centred, since that would
leave their mean in the scores.
"""

import numpy as np
from numpy.typing import NDArray

from dpgcli.report.bradley_terry import quality_of, sigmoid
from dpgcli.report.significance import Battles
from dpgcli.report.statistics import Floats, Interval, Ints, prompt_weights, win_interval

FEWEST_EACH_WAY = 5  # prompts on which each side has at least as much of a feature; and at least 5% of them

# These are only enough to keep a perfect split finite.
_SCORE_PENALTY = 1e-2
_STYLE_PENALTIES = [1e-4, 1e-2, 1e-2, 1e-2]


def nearly_always_more(gaps: Floats, weights: Floats) -> NDArray[np.bool_]:
    """For each feature, whether side `a` has more of it so often that their effects cannot be separated."""
    enough: NDArray[np.bool_] = weights @ (gaps <= 0) >= max(FEWEST_EACH_WAY, 0.05 * weights.sum()) - 1e-9
    return ~enough


def adjusted_win_rate(prompts: Ints, scores: Floats, gaps: Floats) -> tuple[float, Interval] | None:
    """The win rate at equal style and its interval, or None if the verdicts cannot tell."""
    weights = prompt_weights(prompts)
    if not _overlaps(gaps, weights):
        return None
    design = np.column_stack([np.ones(len(scores)), gaps])
    fitted, curvature = _logistic(design, scores, weights)
    rate = float(sigmoid(fitted)[0])
    # The interval is that of a plain sample which holds as much information as the fit has on its intercept.
    curvature[0, 0] -= _SCORE_PENALTY
    size = min(weights.sum(), 1 / (np.linalg.inv(curvature)[0, 0] * max(rate * (1 - rate), 1e-12)))
    ties = min(weights[scores == 0.5].sum() / weights.sum(), 2 * rate, 2 - 2 * rate)
    return 100 * rate, win_interval(size * (rate - ties / 2), size * (1 - rate - ties / 2), size * ties)


def adjusted_quality(battles: Battles, gaps: Floats) -> list[float | None]:
    """Each contestant's quality at equal style, where the verdicts can tell."""
    count, rows = battles.contestants, np.arange(len(battles.score))
    design = np.zeros((len(rows), count + gaps.shape[1]))
    design[rows, battles.a], design[rows, battles.b], design[:, count:] = 1, -1, gaps
    qualities = quality_of(_logistic(design, battles.score, np.ones(len(rows)))[0][:count])
    adjusted = []
    for index, quality in enumerate(qualities):
        mine = design[:, index] != 0
        can_tell = _overlaps(gaps[mine] * design[mine, index, None], prompt_weights(battles.prompt[mine]))
        adjusted.append(float(quality) if can_tell else None)
    return adjusted


def _overlaps(gaps: Floats, weights: Floats) -> bool:
    return not (nearly_always_more(gaps, weights).any() or nearly_always_more(-gaps, weights).any())


def _logistic(design: Floats, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The coefficients and their information matrix. The last columns of `design` are the gaps in style."""
    penalty = np.array([_SCORE_PENALTY] * (design.shape[1] - len(_STYLE_PENALTIES)) + _STYLE_PENALTIES)

    def loss(coefficients: Floats) -> float:
        logits = design @ coefficients
        return float(weights @ (np.logaddexp(0, logits) - scores * logits) + penalty @ coefficients**2 / 2)

    fitted = np.zeros(design.shape[1])
    for _ in range(100):
        chances = sigmoid(design @ fitted)
        curvature = (design.T * (weights * chances * (1 - chances))) @ design + np.diag(penalty)
        step = np.linalg.solve(curvature, (weights * (scores - chances)) @ design - penalty * fitted)
        before = loss(fitted)
        while np.abs(step).max() >= 1e-4 and loss(fitted + step) > before:
            step /= 2
        fitted += step
        if np.abs(step).max() < 1e-4:
            break
    return fitted, curvature
