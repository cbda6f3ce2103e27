"""Tournaments with known strengths, on the schedule that `compare` uses."""

from functools import cache
from itertools import combinations

import numpy as np

from dpgcli.judge.pairing import schedule
from dpgcli.report import bradley_terry
from dpgcli.report.significance import ALPHA, Battles, corrected, leads


@cache
def _pairs(contestants, rows):
    return np.array([(a, b, row) for row in range(rows) for a, b in schedule(contestants, 0, 0, str(row))]).T


def tournament(draw, scores, prompts, repeats=1):
    """A contestant's answer to a prompt has one merit, in all its pairs and in every repeat of the prompt.

    Merits with Gumbel noise give Bradley-Terry's chances, and verdicts on one prompt that are correlated.
    """
    a, b, row = _pairs(len(scores), prompts * repeats)
    prompt = row // repeats
    merit = scores + draw.gumbel(size=(prompts, len(scores)))
    return Battles(a, b, prompt, (merit[prompt, a] > merit[prompt, b]).astype(float))


def false_winner_rate(methods, prompts, repeats, runs):
    """How often any comparison or any pair of the ranking has a winner, when all are equally good."""
    draw, false = np.random.default_rng([methods, prompts, repeats]), 0
    others = list(combinations(range(1, methods + 1), 2))
    for _ in range(runs):
        battles = tournament(draw, np.zeros(methods + 1), prompts, repeats)
        compared = [leads(_against_baseline(battles, one), [(0, 1)])[0] for one in range(1, methods + 1)]
        compared, ranked = corrected(compared, leads(battles, others))
        false += any(lead.p_value <= ALPHA for lead in (*compared, *ranked))
    return false / runs


def _against_baseline(battles, method):
    mine = (battles.a == method) & (battles.b == 0)
    return Battles(battles.b[mine], battles.b[mine] + 1, battles.prompt[mine], battles.score[mine])


def ranking_coverage(contestants, prompts, repeats, runs):
    """How often a contestant's interval holds its true quality."""
    draw, covered = np.random.default_rng([contestants, prompts, repeats]), []
    for _ in range(runs):
        scores = draw.normal(0, 0.5, contestants)
        low, high = bradley_terry.fit(tournament(draw, scores, prompts, repeats)).intervals.T
        truth = bradley_terry.quality_of(scores)
        covered.append((low <= truth) & (truth <= high))
    return float(np.mean(covered))
