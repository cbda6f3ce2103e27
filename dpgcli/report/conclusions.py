"""Naming the winner of a comparison, in a sentence that can be quoted alone."""

from collections.abc import Iterator

import numpy as np

from dpgcli.records import Side
from dpgcli.report.comparison import battles_of, style_gaps_of, valid_outcomes
from dpgcli.report.contestants import quoted
from dpgcli.report.data import Matchup
from dpgcli.report.results import Comparison
from dpgcli.report.significance import ALPHA, Lead, leads
from dpgcli.report.statistics import prompt_weights
from dpgcli.report.style_adjustment import nearly_always_more
from dpgcli.text import counted

NOTABLY_LONGER = 1.1
_MORE_MARKUP = ("headers", "lists", "bold text")


def conclude(comparison: Comparison, matchup: Matchup, lead: Lead, judge: str) -> None:
    """Fill in the winner and the sentence. `lead` has been corrected for the report's other tests."""
    c = comparison
    low, high = c.interval or (50, 50)
    c.p_value = lead.p_value
    if lead.p_value <= ALPHA and not c.unreliable:
        c.winner = (
            "a" if lead.direction > 0 and low > 50 else "b" if lead.direction < 0 and high < 50 else None
        )
    doubt = _doubt_about_style(c, matchup, c.winner) if c.winner and not c.rubric else None
    c.length_may_explain = bool(doubt)
    finding = _finding(c, matchup, judge) + (f", but {doubt}" if doubt else "")
    c.conclusion = "; ".join([finding, *_caveats(c, matchup)]) + "."


def _finding(c: Comparison, matchup: Matchup, judge: str) -> str:
    a, b = quoted(c.a), quoted(c.b)
    neither = f"No winner between {a} and {b}"
    if c.unreliable:
        return f"{neither}: {c.unreliable}" + ("" if judge in c.unreliable else f", with {judge} as judge")
    if not c.interval:
        return f"{neither}: there is no valid verdict from {judge}"
    prompts = counted(c.prompts, "prompt")
    basis = f"on {prompts} ({_figures(c)}), as judged by {judge}"
    if c.winner:
        better, worse = ("more accurate", "less accurate") if c.rubric else ("better", "worse")
        return f"{a} is {better if c.winner == 'a' else worse} than {b} {basis}"
    (on_valid_rows,) = leads(battles_of(matchup).judged(), [(0, 1)])
    (at_worst,) = leads(battles_of(matchup), [(0, 1)])
    if c.unjudged or on_valid_rows.p_value <= ALPHA < at_worst.p_value:
        return f"{neither}: the missing verdicts could reverse the result {basis}"
    sentence = f"{a} against {b} is too close to call {basis}"
    if c.interval[0] <= 50 <= c.interval[1]:
        return sentence
    # The interval alone would suggest a winner, so say why there is none.
    if at_worst.p_value <= ALPHA:
        return f"{sentence}; among this report's several comparisons, such a lead can arise by chance"
    return f"{sentence}; an exact test finds that {c.a_wins:,} to {c.b_wins:,} can arise by chance"


def _figures(c: Comparison) -> str:
    if c.rubric and c.net_interval:
        low, high = c.net_interval
        return f"{c.net_win_rate:+.1f} points of accuracy, 95% interval {low:+.1f} to {high:+.1f}"
    low, high = c.interval or (0, 100)
    return f"win rate {c.win_rate:.1f}%, 95% interval {low:.1f} to {high:.1f}"


def _caveats(c: Comparison, matchup: Matchup) -> Iterator[str]:
    """What a reader must know about the evidence, beyond its amount."""
    if c.unjudged:
        yield f"the judging is unfinished, with {counted(c.unjudged, 'row')} still to mark"
    if missing := c.invalid + c.failed:
        kinds = {"invalid": c.invalid, "failed": c.failed}
        listed = ", ".join(f"{number:,} {kind}" for kind, number in kinds.items() if number)
        yield f"{missing:,} of {counted(c.n + missing, 'pair')} had no valid verdict ({listed})"
    if c.unreliable:
        return
    if c.n > c.prompts:
        yield f"repeats of a prompt count once ({c.n:,} verdicts in all)"
    if c.differing_prompts < c.prompts and not c.unjudged:
        yield f"the answers differed on {c.differing_prompts:,} of {counted(c.prompts, 'prompt')}"
    for name, side in ((quoted(c.a), matchup.a), (quoted(c.b), matchup.b)):
        if plain := sum(bool(answer.fallback) for answer in side.answers.values()):
            yield f"{name} fell back to a plain answer on {plain:,} of {counted(len(side.answers), 'row')}"
    if c.judged_own_answers:
        yield "that model judged its own answers"


def _doubt_about_style(c: Comparison, matchup: Matchup, winner: Side) -> str | None:
    """Why style may explain the win, or None if the win survives the adjustment for it."""
    adjusted = c.length_adjusted_interval
    name, sign = (quoted(c.a), 1) if winner == "a" else (quoted(c.b), -1)
    if adjusted and (adjusted[0] > 50 if winner == "a" else adjusted[1] < 50):
        return None
    if (longer := (c.length_ratio or 1) ** sign) > NOTABLY_LONGER:
        return f"{name}'s answers are {longer - 1:.0%} longer, and length alone may explain it"
    if adjusted:
        return "the lead does not survive an adjustment for style, so length or formatting may explain it"
    valid = valid_outcomes(matchup.outcomes)
    differ = np.array([not outcome.identical for outcome in valid])
    gaps = sign * style_gaps_of(matchup)[differ]
    weights = prompt_weights(np.array([outcome.prompt for outcome in valid])[differ])
    is_longer, *has_more = nearly_always_more(gaps, weights) & (weights @ np.sign(gaps) > weights.sum() / 2)
    if markup := [kind for kind, more in zip(_MORE_MARKUP, has_more, strict=True) if more]:
        return f"{name}'s answers have more {' and '.join(markup)}, and style alone may explain it"
    return (
        f"{name}'s answers are nearly always longer, and length alone may explain it" if is_longer else None
    )
