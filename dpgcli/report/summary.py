"""The report itself, as plain data. `--json` prints it, and every other view is drawn from it."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any

from dpgcli.judge.reliability import known_weakness
from dpgcli.records import OTHER_SIDE, Json
from dpgcli.report import statistics
from dpgcli.report.data import Contest, ReportData, Spending, Verdict

_SCORES = {"a": 1.0, "tie": 0.5, "b": 0.0}
LOPSIDED = 20  # points from 50 at which a liking for one position is the main finding


def summary_of(gathered: ReportData) -> Json:
    contests = list(gathered.contests.values())
    sides = [side for c in contests for side in zip((c.a, c.b), c.sides, strict=True)]
    sides += [(label, spending) for (_, label), spending in gathered.answers.items()]
    methods: list[Json] = []
    for label, spending in sides:
        if (
            method := {"label": label, **_per_row(spending)}
        ) not in methods:  # a baseline serves several files
            methods.append(method)
    report = {
        "comparisons": [_comparison(contest) for contest in contests],
        "methods": methods,
        "agreement": list(_agreements(contests)),
        "ratings": list(_ratings(gathered)),
        "runs": [{"folder": name, "metrics": metrics} for name, metrics in gathered.runs.items()],
    }
    return dict(_rounded(report))


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _rounded(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return float(f"{value:.8g}") if isinstance(value, float) else value


def _counts(verdicts: Sequence[Verdict]) -> Json:
    count = Counter(verdict.winner for verdict in verdicts)
    valid = count["a"], count["b"], count["tie"]
    rate = statistics.win_rate(*valid)
    return {
        "n": sum(valid),
        "a_wins": count["a"],
        "b_wins": count["b"],
        "ties": count["tie"],
        "invalid": count["invalid"],
        "win_rate": rate,
        "net_win_rate": None if rate is None else 2 * rate - 100,
        "interval": None if rate is None else statistics.win_interval(*valid),
    }


def _comparison(contest: Contest) -> Json:
    valid = [verdict for verdict in contest.verdicts if verdict.winner != "invalid"]
    length_a, length_b = (sum(verdict.lengths[side] for verdict in valid) for side in (0, 1))
    adjusted = _length_adjusted(valid)
    longer = [
        (verdict.winner == "a") == (verdict.lengths[0] > verdict.lengths[1])
        for verdict in valid
        if verdict.winner != "tie" and verdict.lengths[0] != verdict.lengths[1]
    ]
    position = statistics.position([verdict.rounds for verdict in valid])
    rewards = [verdict.rewards for verdict in valid if verdict.rewards]
    categories = defaultdict(list)
    for verdict in contest.verdicts:
        categories[verdict.category].append(verdict)
    comparison = {
        "a": contest.a,
        "b": contest.b,
        "judge": contest.judge,
        **_counts(contest.verdicts),
        "failed": contest.judging.failed,
        "length_ratio": length_a / length_b if length_b else None,
        "length_adjusted_win_rate": adjusted and adjusted[0],
        "length_adjusted_interval": adjusted and adjusted[1:],
        "longer_win_rate": 100 * sum(longer) / len(longer) if longer else None,
        "first_position_win_rate": position and position.first_rate,
        "order_agreement": position and position.orders_agree,
        "mean_reward": [sum(side) / len(side) for side in zip(*rewards, strict=True)] or None,
        "reward_gain": statistics.mean_interval([a - b for a, b in rewards]) if len(rewards) > 1 else None,
        "judge_cost": contest.judging.totals["cost"],
        "categories": {name or "(none)": _counts(some) for name, some in sorted(categories.items())}
        if any(categories)
        else {},
    }
    comparison["winner"], comparison["conclusion"] = _conclusion(comparison, position)
    return comparison


def _length_adjusted(valid: list[Verdict]) -> list[float] | None:
    """Identical answers say nothing of length and would pin the fit to 50. They count as ties after it."""
    judged = [verdict for verdict in valid if verdict.answers[0] != verdict.answers[1]]
    lengths_a, lengths_b = ([verdict.lengths[side] for verdict in judged] for side in (0, 1))
    fitted = statistics.length_adjusted([_SCORES[verdict.winner] for verdict in judged], lengths_a, lengths_b)
    return [50 + (rate - 50) * len(judged) / len(valid) for rate in fitted] if fitted else None


def _conclusion(c: Json, position: statistics.Position | None) -> tuple[str | None, str]:
    """The side that won, if the verdicts show one, and a sentence that says so."""
    neither = f"No winner between {c['a']} and {c['b']}"
    if not c["n"]:
        return None, f"{neither}: there is no valid verdict."
    if weakness := known_weakness(c["judge"]):
        return None, f"{neither}: the judge, {c['judge']}, {weakness}."
    low, high = c["interval"]
    winner = "a" if low > 50 else "b" if high < 50 else None
    if (
        position
        and position.biased
        and not position.reads
        and (winner or abs(position.first_rate - 50) > LOPSIDED)
    ):
        bias = f"it picked the answer shown first {position.first_rate:.0f}% of the time"
        return None, f"{neither}: the judge is no better than its position bias ({bias})."
    prompts = f"{c['n']:,} prompt{'s' * (c['n'] != 1)}"
    figures = f"win rate {c['win_rate']:.1f}%, 95% interval {low:.1f} to {high:.1f}"
    if not winner:
        return None, f"{c['a']} against {c['b']} is too close to call on {prompts} ({figures})."
    sentence = f"{c['a']} is {'better' if winner == 'a' else 'worse'} than {c['b']} on {prompts} ({figures})"
    adjusted, longer = c["length_adjusted_interval"], (c["length_ratio"] or 1) ** (1 if winner == "a" else -1)
    holds = adjusted and (adjusted[0] > 50 if winner == "a" else adjusted[1] < 50)
    if longer > 1.1 and not holds:
        sentence += (
            f", but {c[winner]}'s answers are {longer - 1:.0%} longer, and length alone may explain it"
        )
    return winner, f"{sentence}."


def _per_row(spending: Spending) -> Json:
    answered = spending.rows - spending.failed
    return {
        "rows": spending.rows,
        "failed": spending.failed,
        "cut_off": spending.cut_off,
        "fallbacks": dict(spending.fallbacks.most_common()),
        "mean_characters": spending.characters / answered if answered else None,
        **{
            f"mean_{name}": None if total is None else total / spending.rows
            for name, total in spending.totals.items()
        },
        "cost": spending.totals["cost"],
    }


def _agreements(contests: list[Contest]) -> Iterator[Json]:
    for one, other in combinations(contests, 2):
        if one.judge == other.judge:
            continue
        theirs = {}
        for verdict in other.verdicts:  # the other file may have the sides the other way round
            theirs[verdict.answers[::-1]] = OTHER_SIDE.get(verdict.winner, verdict.winner)
            theirs[verdict.answers] = verdict.winner
        both = [
            (verdict.winner, theirs[verdict.answers])
            for verdict in one.verdicts
            if verdict.answers[0] != verdict.answers[1]  # no judge was asked about identical answers
            and "invalid" not in (verdict.winner, theirs.get(verdict.answers, "invalid"))
        ]
        if both:
            rate, kappa = statistics.agreement(both)
            yield {
                "a": one.a,
                "b": one.b,
                "judges": [one.judge, other.judge],
                "n": len(both),
                "agreement": rate,
                "kappa": kappa,
            }


def _ratings(gathered: ReportData) -> Iterator[Json]:
    for (_, rubric, label, judge), criteria in gathered.ratings.items():
        for criterion, given in criteria.items():
            values = [value for value in given if value is not None]
            mean, interval = (sum(values) / len(values) if values else None), None
            if rubric == "intent" and values:  # a share of yes
                yes = sum(values)
                mean, interval = 100 * yes / len(values), statistics.win_interval(yes, len(values) - yes, 0)
            elif len(values) > 1:
                _, low, high = statistics.mean_interval(values)
                interval = max(low, 1.0), min(high, 5.0)
            names = {"rubric": rubric, "label": label, "judge": judge, "criterion": criterion}
            yield {
                **names,
                "n": len(values),
                "invalid": len(given) - len(values),
                "mean": mean,
                "interval": interval,
            }


def summarize(rows: Iterable[Json] | str | os.PathLike[str]) -> Json:
    """What `dpg report --json` prints for these verdicts, ratings or answers."""
    data = ReportData()
    if isinstance(rows, str | os.PathLike):
        data.read(os.fspath(rows))
    else:
        for row in rows:
            data.add(row)
    return summary_of(data)
