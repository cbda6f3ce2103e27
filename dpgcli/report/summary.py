"""Putting a report together."""

import os
from collections.abc import Iterable, Sequence
from itertools import islice

from dpgcli.options import with_options
from dpgcli.records import Answer, Json, Rating, Verdict
from dpgcli.report.ci_gate import check_gate
from dpgcli.report.comparison import agreements, battles_of, measure
from dpgcli.report.conclusions import conclude
from dpgcli.report.contestants import Roster, distinct_names
from dpgcli.report.data import Matchup, RatingSet, ReportData
from dpgcli.report.input_files import read_into, read_record
from dpgcli.report.league import find_leagues
from dpgcli.report.ranking import rank
from dpgcli.report.ratings import CORRECT, measure_accuracy, paired_matchups, summarize_ratings
from dpgcli.report.results import Report, TrainingRun
from dpgcli.report.significance import corrected, leads
from dpgcli.settings import GateOptions


def summarize(
    rows: Iterable[Json | Verdict | Rating | Answer] | str | os.PathLike[str], fail_below: float | None = None
) -> Json:
    """What `dpg report --json` prints for these verdicts, ratings or answers, or for a file or folder."""
    options, data = with_options(GateOptions(), {"fail_below": fail_below}), ReportData()
    if isinstance(rows, str | os.PathLike):
        read_into(data, os.fspath(rows))
    else:
        for row in rows:
            data.add(row if isinstance(row, Verdict | Rating | Answer) else read_record(row))
    return build_report(data, options.fail_below).to_json()


def build_report(data: ReportData, fail_below: float | None = None) -> Report:
    roster = Roster(data)
    graded = [ratings for ratings in data.rating_sets.values() if ratings.standard.rubric == CORRECT]
    matchups = [*data.matchups.values(), *paired_matchups(graded)]
    leagues = find_leagues(matchups, roster)
    extra = {matchup for league in leagues for matchup in league.extra_matchups}
    headline = [matchup for matchup in matchups if matchup not in extra]
    titles = titles_of(headline, roster) | titles_of(graded, roster)
    comparisons = {one: measure(one, titles[one], roster) for one in headline}
    accuracies = {one: measure_accuracy(one, titles[one], roster) for one in graded}

    # Every claim that one contestant is better than another is tested here, and corrected for all the others.
    compared, only_ranked = corrected(
        [leads(battles_of(matchup), [(0, 1)])[0] for matchup in comparisons],
        [lead for league in leagues for lead in leads(league.battles, league.uncompared_pairs)],
    )
    for (matchup, comparison), lead in zip(comparisons.items(), compared, strict=True):
        in_file = (
            f" in {matchup.file}" if matchup.file and comparison.title.endswith(f"{matchup.file})") else ""
        )
        conclude(comparison, matchup, lead, roster.judge(matchup.standard) + in_file)
    rankings, untaken = [], iter(only_ranked)
    for league in leagues:
        own_leads = list(islice(untaken, len(league.uncompared_pairs)))
        by_label = {
            one.label: one for ratings, one in accuracies.items() if ratings.standard == league.standard
        }
        rankings.append(rank(league, comparisons, own_leads, by_label, roster))

    report = Report(
        comparisons=list(comparisons.values()),
        rankings=rankings,
        accuracy=list(accuracies.values()),
        methods=list(roster.spending.values()),
        agreement=list(agreements([one for one in data.matchups.values() if one not in extra], roster)),
        ratings=[row for ratings in data.rating_sets.values() for row in summarize_ratings(ratings, roster)],
        runs=[TrainingRun(folder=name, metrics=metrics) for name, metrics in data.runs.items()],
    )
    report.gate = None if fail_below is None else check_gate(report, fail_below)
    return report


def titles_of(groups: Sequence[Matchup | RatingSet], roster: Roster) -> dict[Matchup | RatingSet, str]:
    """A short name for each group of rows, with its judge or its file where that is what sets it apart."""
    several_judges = len({group.standard for group in groups}) > 1
    names = {}
    for group in groups:
        sides = [group.a, group.b] if isinstance(group, Matchup) else [group.contestant]
        judge = f" ({roster.judge(group.standard)})" if several_judges else ""
        names[group] = " vs ".join(map(roster.name, sides)) + judge
    return distinct_names(names, lambda group: group.file)
