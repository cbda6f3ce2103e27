"""The Bradley-Terry model: `i` beats `j` with chance sigmoid(score[i] - score[j]). A tie is half a win."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpgcli.report.significance import Battles
from dpgcli.report.statistics import Z95, Floats, prompt_weights, student_t

RESAMPLES = 1000
_BATCH = 100  # resamples that are fitted at once


class Fit(NamedTuple):
    scores: Floats  # [contestants], natural logarithms that sum to 0
    quality: Floats  # [contestants], the mean chance of beating each of the others, in percent
    intervals: Floats  # [contestants, 2], for the quality


def sigmoid(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def quality_of(scores: Floats) -> Floats:
    chances = sigmoid(scores[..., :, None] - scores[..., None, :])
    quality: Floats = 100 * (chances.sum(-1) - 0.5) / (scores.shape[-1] - 1)
    return quality


def fit(battles: Battles) -> Fit:
    """Each contestant's score and quality, from judged battles that connect them all.

    The intervals are for the quality, and come from resampling whole prompts.
    """
    count = battles.contestants
    distinct, prompt = np.unique(battles.prompt, return_inverse=True)
    cells = battles.a * count + battles.b

    def wins(times_drawn: Floats) -> Floats:
        weights = times_drawn[prompt]
        won, lost = (
            np.bincount(cells, weights * score, count * count).reshape(count, count)
            for score in (battles.score, 1 - battles.score)
        )
        return (won + lost.T).astype(np.float64)

    observed = wins(np.ones(len(distinct)))
    ties = virtual_ties(observed)
    # An unbeaten contestant has no finite score, and neither has a group that never loses to the rest.
    scores = _scores(observed if reachable(observed > 0).all() else observed + ties, np.zeros(count))
    draws, resampled = np.random.default_rng(0), []
    for _ in range(RESAMPLES // _BATCH):
        drawn = (draws.integers(len(distinct), size=len(distinct)) for _ in range(_BATCH))
        tables = np.stack([wins(np.bincount(one, minlength=len(distinct)).astype(float)) for one in drawn])
        # The virtual results vary too, or an unbeaten contestant's score would look certain.
        tables += 0.1 * ties + draws.gamma(0.9 * ties, size=tables.shape)
        resampled.append(quality_of(_scores(tables, scores)))
    quality = quality_of(scores)
    return Fit(scores, quality, _intervals(battles, quality, np.concatenate(resampled)))


def virtual_ties(wins: Floats) -> Floats:
    """About one more tie for each contestant, spread over its opponents, which keeps every score finite."""
    met = (wins + wins.T) > 0
    opponents = met.sum(1)
    ties: Floats = 0.5 * met / np.minimum(opponents[:, None], opponents[None, :])
    return ties


def reachable(edges: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """For each `i` and `j`, whether a path leads from `i` to `j`."""
    reached = edges | np.eye(len(edges), dtype=bool)
    for middle in range(len(edges)):
        reached |= reached[:, middle, None] & reached[middle]
    return reached


def _scores(wins: Floats, start: Floats) -> Floats:
    """The most likely scores for `wins` [..., winner, loser], by Newton's method."""
    count, games = wins.shape[-1], wins + wins.swapaxes(-1, -2)
    scores = np.zeros(wins.shape[:-1]) + start
    for _ in range(100):
        chances = sigmoid(scores[..., :, None] - scores[..., None, :])
        spread = games * chances * (1 - chances)
        # The constant pins the mean of the scores, which the verdicts leave free.
        curvature = np.eye(count) * spread.sum(-1)[..., None] - spread + 1 / count
        step = np.linalg.solve(curvature, (wins - games * chances).sum(-1)[..., None])[..., 0]
        scores += step / np.maximum(1, np.abs(step).max(-1, keepdims=True))
        if np.abs(step).max() < 1e-5:
            break
    return scores


def _intervals(battles: Battles, quality: Floats, resampled: Floats) -> Floats:
    intervals = np.tile([0.0, 100.0], (len(quality), 1))
    for index, estimate in enumerate(quality):
        prompts = round(prompt_weights(battles.prompt[(battles.a == index) | (battles.b == index)]).sum())
        if prompts < 2:
            continue
        # Plain percentiles are too close together in a small sample, so they are moved out as Student's t is.
        tail = NormalDist().cdf(-student_t(prompts - 1) * math.sqrt(prompts / (prompts - 1)))
        low, high = np.quantile(resampled[:, index], [tail, 1 - tail])
        # Resampling cannot show an outcome that never occurred. Wilson's interval leaves this room for one.
        unseen = Z95**2 / (prompts + Z95**2)
        intervals[index] = min(low, estimate * (1 - unseen)), max(high, estimate + (100 - estimate) * unseen)
    return intervals
