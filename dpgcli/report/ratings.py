"""The figures for answers that were rated one at a time: accuracy, and the other rubrics' means."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from dpgcli.report import statistics
from dpgcli.report.comparison import distrust, is_own_judge
from dpgcli.report.contestants import Roster, quoted
from dpgcli.report.data import Marks, Matchup, Outcome, RatingSet
from dpgcli.report.results import Accuracy, RatingSummary
from dpgcli.report.statistics import Floats, Interval, prompt_means, win_interval
from dpgcli.text import counted

CORRECT = "correct"  # the rubric, and its one question
PLAIN = "original"  # the method that answers a prompt as it is


def summarize_ratings(ratings: RatingSet, roster: Roster) -> Iterator[RatingSummary]:
    rubric, rows = ratings.standard.rubric or "", ratings.marks.values()
    for criterion in dict.fromkeys(name for marks in rows for name in marks.given):
        asked = [(marks.prompt, marks.given[criterion]) for marks in rows if criterion in marks.given]
        given = [(prompt, mark) for prompt, mark in asked if mark is not None]
        mean, interval = (_mean_mark if rubric == "quality" else _share)(_by_prompt(given))
        yield RatingSummary(
            rubric=rubric,
            label=roster.name(ratings.contestant),
            judge=ratings.standard.judge,
            criterion=criterion,
            n=len(given),
            invalid=len(asked) - len(given),
            mean=mean,
            interval=interval,
        )


def measure_accuracy(ratings: RatingSet, title: str, roster: Roster) -> Accuracy:
    due = [(marks.prompt, marks.given.get(CORRECT)) for marks in ratings.marks.values() if _is_due(marks)]
    graded = [(prompt, mark) for prompt, mark in due if mark is not None]
    by_prompt = _by_prompt(graded)
    rate, interval = _share(by_prompt)
    at_worst = np.append(_by_prompt([(prompt, mark or 0) for prompt, mark in due]), [0] * ratings.unjudged)
    accuracy = Accuracy(
        title=title,
        label=roster.name(ratings.contestant),
        judge=ratings.standard.judge,
        n=len(graded),
        prompts=len(by_prompt),
        correct=sum(mark for _, mark in graded),
        missing=len(due) - len(graded) + ratings.unjudged,
        no_reference=len(ratings.marks) - len(due),
        accuracy=rate,
        interval=interval,
        worst_case_low=(_share(at_worst)[1] or (0.0, 100.0))[0],
        unreliable=distrust(ratings.standard),
    )
    accuracy.conclusion = "; ".join(_clauses(accuracy, ratings, roster.judge(ratings.standard))) + "."
    return accuracy


def _clauses(a: Accuracy, ratings: RatingSet, judge: str) -> Iterator[str]:
    if a.interval:
        rate = f"{a.accuracy:.1f}% of {counted(a.prompts, 'prompt')}"
        interval = f"95% interval {a.interval[0]:.1f} to {a.interval[1]:.1f}"
        yield f"{quoted(a.label)} is right on {rate} ({interval}), as judged by {judge}"
    else:
        yield f"{quoted(a.label)} has no valid grade from {judge}"
    if a.unreliable:
        yield f"do not rely on it, since {a.unreliable}"
    if ratings.unjudged:
        yield f"the grading is unfinished, with {counted(ratings.unjudged, 'row')} still to mark"
    if ungraded := a.missing - ratings.unjudged:
        yield f"{ungraded:,} of {counted(a.n + ungraded, 'answer')} failed or had no valid grade"
    if a.no_reference:
        yield f"{counted(a.no_reference, 'row')} had no right answer to check against"
    if a.n > a.prompts:
        yield f"repeats of a prompt count once ({a.n:,} grades in all)"
    if is_own_judge(ratings.standard, ratings.contestant):
        yield "that model judged its own answers"


def paired_matchups(graded: Iterable[RatingSet]) -> Iterator[Matchup]:
    """Each contestant against the baseline, where a right answer beats a wrong one.

    The net win rate is then the paired difference in accuracy. The baseline is the plain answer if there is
    one, and otherwise the first contestant.
    """
    by_standard = defaultdict(list)
    for ratings in graded:
        by_standard[ratings.standard].append(ratings)
    for sets in by_standard.values():
        baseline = next((one for one in sets if one.contestant.label == PLAIN), sets[0])
        for ratings in sets:
            if ratings is not baseline and (outcomes := list(_paired_outcomes(ratings, baseline))):
                sides, unjudged = (ratings.contestant, baseline.contestant), ratings.unjudged
                yield Matchup(
                    *sides, ratings.standard, ratings.file, outcomes, unjudged=unjudged, judge_cost=None
                )


def _paired_outcomes(ratings: RatingSet, baseline: RatingSet) -> Iterator[Outcome]:
    for row, mine in ratings.marks.items():
        if (theirs := baseline.marks.get(row)) and _is_due(mine) and _is_due(theirs):
            a, b = mine.given.get(CORRECT), theirs.given.get(CORRECT)
            if a is None or b is None:
                is_failed = mine.failed or theirs.failed
                yield Outcome(row, mine.prompt, "failed" if is_failed else "invalid", mine.category)
            else:
                yield Outcome(row, mine.prompt, "tie" if a == b else "a" if a > b else "b", mine.category)


def _is_due(marks: Marks) -> bool:
    """Whether the row should have a grade, which one with no right answer should not."""
    return marks.failed or bool(marks.given)


def _by_prompt(marks: list[tuple[int, int]]) -> Floats:
    prompts, values = np.array(marks, np.int64).reshape(-1, 2).T
    return prompt_means(prompts, values.astype(np.float64))[1]


def _share(values: Floats) -> tuple[float | None, Interval | None]:
    if not len(values):
        return None, None
    yes = float(values.sum())
    return 100 * yes / len(values), win_interval(yes, len(values) - yes, 0)


def _mean_mark(values: Floats) -> tuple[float | None, Interval | None]:
    if len(values) < 2:
        return (float(values[0]) if len(values) else None), None
    mean, low, high = statistics.mean_interval(values.tolist())
    return mean, (max(low, 1.0), min(high, 5.0))
