"""Ranking a league's contestants, and saying which of the best is the cheapest."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpgcli.report import bradley_terry, statistics
from dpgcli.report.comparison import distrust, is_own_judge, marked_share, style_gaps_of, valid_outcomes
from dpgcli.report.contestants import Roster, quoted
from dpgcli.report.data import Matchup
from dpgcli.report.league import League
from dpgcli.report.results import Accuracy, Comparison, RankedContestant, Ranking
from dpgcli.report.significance import ALPHA, Lead
from dpgcli.report.statistics import Interval
from dpgcli.report.style_adjustment import adjusted_quality
from dpgcli.text import counted, dollars

MOST_NAMED = 4  # contestants in one clause of a sentence


class _Standing(NamedTuple):
    quality: float
    interval: Interval
    score: float | None = None
    adjusted: float | None = None


def rank(
    league: League,
    comparisons: Mapping[Matchup, Comparison],
    leads: Sequence[Lead],
    accuracies: Mapping[str, Accuracy],
    roster: Roster,
) -> Ranking:
    """`leads` are the corrected tests of the league's uncompared pairs."""
    standard, names = league.standard, league.names
    standings = _by_accuracy(names, accuracies) if standard.rubric else _by_verdicts(league)
    swayable = (matchup for matchup in league.matchups if not matchup.cancels_position)
    position = statistics.position([one.rounds for matchup in swayable for one in matchup.outcomes])
    unreliable = distrust(standard, position, any(lead.p_value <= ALPHA for lead in leads))
    beats = _who_beats_whom(league, comparisons, () if unreliable else leads)
    order = sorted(range(len(names)), key=lambda index: -round(standings[index].quality, 6))
    entries, told_apart = [], beats | beats.T
    for index in order:
        tied = [names[other] for other in order if other != index and not told_apart[index, other]]
        entries.append(_entry(names[index], standings[index], tied, roster))
    top = [entry for entry, index in zip(entries, order, strict=True) if not beats[:, index].any()]
    is_trusted = not unreliable and not any(matchup.unjudged for matchup in league.matchups)
    cheapest, saving = _cheapest(top) if is_trusted else (None, None)
    ranking = Ranking(
        judge=standard.judge,
        criteria=standard.criteria,
        rubric=standard.rubric,
        prompts=len(np.unique(league.battles.judged().prompt)),
        entries=entries,
        top=[entry.label for entry in top],
        cheapest=cheapest,
        conclusion="",
    )
    clauses = [_finding(ranking, roster.judge(standard), unreliable), saving, *_caveats(league)]
    if len(top) == 1 and any(_rests_on_style(comparisons.get(one), top[0].label) for one in league.matchups):
        clauses.append("length or formatting may explain its lead")
    ranking.conclusion = "; ".join(filter(None, clauses)) + "."
    return ranking


def _by_accuracy(names: list[str], accuracies: Mapping[str, Accuracy]) -> list[_Standing]:
    graded = (accuracies[name] for name in names)
    return [_Standing(one.accuracy or 0.0, one.interval or (0.0, 100.0)) for one in graded]


def _by_verdicts(league: League) -> list[_Standing]:
    kept = np.concatenate([_counted_outcomes(matchup) for matchup in league.matchups])
    battles = league.battles.judged().where(kept)
    fit = bradley_terry.fit(battles)
    adjusted = adjusted_quality(
        battles, np.concatenate([style_gaps_of(one) for one in league.matchups])[kept]
    )
    columns = fit.quality.tolist(), map(tuple, fit.intervals.tolist()), fit.scores.tolist(), adjusted
    return [_Standing(*row) for row in zip(*columns, strict=True)]


def _counted_outcomes(matchup: Matchup) -> NDArray[np.bool_]:
    """Which valid outcomes go into the fit: all, unless a person has marked only a share of the pairs."""
    is_identical = np.array([outcome.identical for outcome in valid_outcomes(matchup.outcomes)], bool)
    most = max(1, int(marked_share(matchup) * is_identical.sum()))
    kept: NDArray[np.bool_] = ~is_identical | (is_identical.cumsum() <= most)
    return kept


def _who_beats_whom(
    league: League, comparisons: Mapping[Matchup, Comparison], leads: Sequence[Lead]
) -> NDArray[np.bool_]:
    """[winner, loser]. A pair that has a sentence of its own goes by that, so that the two never disagree."""
    beats = np.zeros((len(league.names), len(league.names)), bool)
    for matchup, (a, b) in league.matchups.items():
        if matchup in comparisons and (winner := comparisons[matchup].winner):
            beats[(a, b) if winner == "a" else (b, a)] = True
    untested = np.zeros_like(beats)
    for (a, b), lead in zip(league.uncompared_pairs, leads, strict=False):
        untested[a, b] = untested[b, a] = True
        if lead.p_value <= ALPHA:
            beats[(a, b) if lead.direction > 0 else (b, a)] = True
    # Two contestants that never met are still told apart by one that is shown to lie between them.
    chains = bradley_terry.reachable(beats)
    return (beats | (chains & untested)) & ~chains.T


def _entry(name: str, standing: _Standing, tied_with: list[str], roster: Roster) -> RankedContestant:
    spent = roster.spending.get(name)
    return RankedContestant(
        label=name,
        quality=standing.quality,
        interval=standing.interval,
        score=standing.score,
        style_adjusted_quality=standing.adjusted,
        cost_per_1000=1000 * spent.mean_cost if spent and spent.mean_cost is not None else None,
        mean_tokens=spent.mean_tokens if spent else None,
        median_seconds=spent.median_seconds if spent else None,
        p95_seconds=spent.p95_seconds if spent else None,
        tied_with=tied_with,
    )


def _cheapest(top: list[RankedContestant]) -> tuple[str | None, str | None]:
    """The cheapest contestant, and a clause that says so. Tokens decide where prices cannot."""
    if len(top) == 1:
        return top[0].label, None
    costs = {one.label: one.cost_per_1000 for one in top if one.cost_per_1000 is not None}
    tokens = {one.label: one.mean_tokens for one in top if one.mean_tokens is not None}
    if len(costs) == len(top) and len(set(costs.values())) > 1:
        name = min(costs, key=costs.__getitem__)
        price = f"{dollars(costs[name])} for 1,000 prompts" if costs[name] else "no charge"
        return name, f"the cheapest of them is {quoted(name)}, at {price}"
    if len(tokens) == len(top) and len(set(tokens.values())) > 1:
        name = min(tokens, key=tokens.__getitem__)
        return name, f"the cheapest of them in tokens is {quoted(name)}, at {tokens[name]:,.0f} a prompt"
    return None, None


def _finding(ranking: Ranking, judge: str, unreliable: str | None) -> str:
    field = counted(len(ranking.entries), "contestant")
    basis = f"on {counted(ranking.prompts, 'prompt')}, as judged by {judge}"
    if len(ranking.top) == 1:
        return f"{quoted(ranking.top[0])} is the best of {field} {basis}"
    if unreliable:
        return f"The order of the {field} {basis}, shows nothing: {unreliable}"
    if len(ranking.top) == len(ranking.entries):
        return f"The {field} cannot be told apart {basis}"
    named = [quoted(label) for label in ranking.top[:MOST_NAMED]]
    if more := len(ranking.top) - len(named):
        named.append(f"{more} more")
    listed = f"{', '.join(named[:-1])} and {named[-1]}"
    return f"{listed} share the top of {field} and cannot be told apart {basis}"


def _caveats(league: League) -> Iterator[str]:
    if any(matchup.unjudged for matchup in league.matchups):
        yield "the judging is unfinished"
    winners = [outcome.winner for matchup in league.matchups for outcome in matchup.outcomes]
    if missing := winners.count("invalid") + winners.count("failed"):
        yield f"{missing:,} of {counted(len(winners), 'pair')} had no valid verdict"
    if any(is_own_judge(league.standard, side) for one in league.matchups for side in (one.a, one.b)):
        yield "that model judged its own answers"


def _rests_on_style(comparison: Comparison | None, label: str) -> bool:
    return bool(comparison and comparison.length_may_explain and label in (comparison.a, comparison.b))
