"""A report as tables of text, the same for the terminal, Markdown and HTML."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dpgcli.models.names import without_address
from dpgcli.report.glossary import explain_fallback
from dpgcli.report.results import Comparison, Counts, RankedContestant, Ranking, Report, Spending
from dpgcli.report.statistics import Interval
from dpgcli.text import dollars

EMPTY = "-"

Row = dict[str, str]  # a cell for each column. The first column, whose heading is "", names the row


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""
    legend: str = ""  # for the views that do not explain every column, as the page does


def tables(report: Report) -> list[Table]:
    """Each table that has rows."""
    every = [
        *(_ranking(one, len(report.rankings) > 1) for one in report.rankings),
        *_accuracy(report),
        *_verdicts([one for one in report.comparisons if not one.rubric]),
        *_spending(report.methods),
        *_others(report),
    ]
    return [table for table in every if table.rows]


def number(value: float | None, form: str = ".1f", unit: str = "") -> str:
    return EMPTY if value is None else f"{value:{form}}{unit}"


def money(amount: float | None) -> str:
    return "no charge" if amount == 0 else dollars(amount)


def _span(interval: Interval | None, form: str = ".1f") -> str:
    return f"{interval[0]:{form}} to {interval[1]:{form}}" if interval else EMPTY


def _count(amount: int) -> str:
    return number(amount or None, ",")


def _table(title: str, rows: Iterable[Row], note: str = "", legend: str = "") -> Table:
    """The rows as a table, less the columns that are empty in all of them."""
    listed = list(rows)
    columns = [name for name in (listed[0] if listed else ()) if any(row[name] != EMPTY for row in listed)]
    return Table(title, columns, [[row[name] for name in columns] for row in listed], note, legend)


def _ranking(ranking: Ranking, is_one_of_several: bool) -> Table:
    ranks = {entry.label: place for place, entry in enumerate(ranking.entries, 1)}

    def row(entry: RankedContestant) -> Row:
        return {
            "": f"{ranks[entry.label]}. {entry.label}",
            "Accuracy" if ranking.rubric else "Quality": number(entry.quality, unit="%"),
            "95% interval": _span(entry.interval),
            "At equal style": number(entry.style_adjusted_quality, unit="%"),
            "Cost of 1,000": money(entry.cost_per_1000),
            "Median time": number(entry.median_seconds, ".2f", " s"),
            "95th percentile": number(entry.p95_seconds, ".2f", " s"),
            "Too close to": _ranges(sorted(ranks[label] for label in entry.tied_with)),
        }

    title = f"Ranking by {without_address(ranking.judge)}" if is_one_of_several else "Ranking"
    legend = "" if ranking.rubric else "Quality is the chance of beating another contestant picked at random."
    if any(entry.tied_with for entry in ranking.entries):
        legend += " The last column lists the ranks from which the evidence cannot separate it."
    return _table(title, map(row, ranking.entries), legend=legend.strip())


def _ranges(places: list[int]) -> str:
    """[1, 2, 3, 5] as `1-3, 5`."""
    starts = [place for place in places if place - 1 not in places]
    ends = [place for place in places if place + 1 not in places]
    return ", ".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(starts, ends, strict=True)) or EMPTY


def _outcome(counts: Counts) -> Row:
    return {
        "Win rate": number(counts.win_rate, unit="%"),
        "95% interval": _span(counts.interval),
        "Wins": f"{counts.a_wins:,}",
        "Ties": f"{counts.ties:,}",
        "Losses": f"{counts.b_wins:,}",
    }


def _difference(counts: Counts) -> Row:
    interval = counts.interval and (2 * counts.interval[0] - 100, 2 * counts.interval[1] - 100)
    return {
        "Difference": number(counts.net_win_rate, "+.1f"),
        "95% interval": _span(interval, "+.1f"),
        "Only first right": f"{counts.a_wins:,}",
        "Only second right": f"{counts.b_wins:,}",
    }


def _accuracy(report: Report) -> Iterator[Table]:
    rows = (
        {
            "": one.title,
            "Accuracy": number(one.accuracy, unit="%"),
            "95% interval": _span(one.interval),
            "Right": f"{one.correct:,} of {one.n:,}",
            "Missing": _count(one.missing),
        }
        for one in report.accuracy
    )
    yield _table("Accuracy", rows)
    paired = ({"": c.title, **_difference(c)} for c in report.comparisons if c.rubric)
    yield _table("Differences in accuracy", paired)


def _verdicts(comparisons: list[Comparison]) -> Iterator[Table]:
    verdicts = (
        {
            "": c.title,
            **_outcome(c),
            "Net": number(c.net_win_rate, "+.1f"),
            "Invalid": _count(c.invalid),
            "Failed": _count(c.failed),
            "To mark": _count(c.unjudged),
        }
        for c in comparisons
    )
    yield _table(
        "Verdicts", verdicts, legend="Win rate is wins plus half the ties. Net is wins minus losses."
    )
    biases = (
        {
            "": c.title,
            "At equal style": f"{c.length_adjusted_win_rate:.1f}% ({_span(c.length_adjusted_interval)})"
            if c.length_adjusted_interval
            else "not estimable",
            "Length ratio": number(c.length_ratio, ".2f"),
            "Longer won": number(c.longer_win_rate, ".0f", "%"),
            "First won": number(c.first_position_win_rate, ".0f", "%"),
            "Orders agree": number(c.order_agreement, ".0f", "%"),
        }
        for c in comparisons
    )
    note = (
        "The win rate at equal style is not estimable if one side is nearly always longer or more formatted."
    )
    yield _table("Style and position", biases, note)
    rewards = (
        {
            "": c.title,
            "First": number(c.mean_reward[0], ".3f"),
            "Second": number(c.mean_reward[1], ".3f"),
            "Gain": number(c.reward_gain[0], "+.3f"),
            "95% interval": _span(c.reward_gain[1:], "+.3f"),
        }
        for c in comparisons
        if c.mean_reward and c.reward_gain
    )
    yield _table("Mean reward", rewards, "Pairs of identical answers are not scored.")


def _spending(methods: list[Spending]) -> Iterator[Table]:
    costs = (
        {
            "": m.label,
            "Calls": number(m.mean_calls),
            "Tokens in": number(m.mean_input_tokens, ",.0f"),
            "Tokens out": number(m.mean_output_tokens, ",.0f"),
            "Seconds": number(m.mean_seconds, ".2f"),
            "Cost": money(m.mean_cost),
            "Characters": number(m.mean_characters, ",.0f"),
            "Rows": f"{m.rows:,}",
        }
        for m in methods
    )
    note = "A stored reply counts with its first cost and time. Seconds include waiting in a batch."
    yield _table("What one answer takes", costs, note)
    troubles = (
        {
            "": m.label,
            "Failed": _count(m.failed),
            "Cut off": _count(m.cut_off),
            "Fallback": ", ".join(f"{reason} {rows:,}" for reason, rows in m.fallbacks.items()) or EMPTY,
        }
        for m in methods
        if m.failed or m.cut_off or m.fallbacks
    )
    reasons = dict.fromkeys(reason for m in methods for reason in m.fallbacks)
    yield _table("Rows to look at", troubles, " ".join(f"{one}: {explain_fallback(one)}." for one in reasons))


def _others(report: Report) -> Iterator[Table]:
    agreements = (
        {
            "": f"{one.a} vs {one.b}",
            "Same verdict": number(one.agreement, unit="%"),
            "Kappa": number(one.kappa, ".2f"),
            "Pairs": f"{one.n:,}",
            "Judges": " and ".join(one.judges),
        }
        for one in report.agreement
    )
    yield _table("Agreement between judges", agreements)
    for rubric, measure, form, unit in (
        ("intent", "Share", ".1f", "%"),
        ("quality", "Mean (1 to 5)", ".2f", ""),
    ):
        ratings = (
            {
                "": one.label,
                "Question": one.criterion.replace("_", " "),
                measure: number(one.mean, form, unit),
                "95% interval": _span(one.interval, form),
                "Rated": f"{one.n:,}",
                "Invalid": _count(one.invalid),
                "Judge": one.judge,
            }
            for one in report.ratings
            if one.rubric == rubric
        )
        yield _table(f"Rubric: {rubric}", ratings)
    for run in report.runs:
        steps = (
            {
                "": f"Step {row['step']}",
                "Reward": number(row.get("reward"), ".3f"),
                "Original prompts": number(row.get("original"), ".3f"),
                "Loss": number(row.get("loss"), ".3f"),
                "Rewrite tokens": number(row.get("rewrite_tokens"), ".0f"),
                "Unusable": number(row.get("fallbacks"), ".0%"),
                "Best so far": "yes" if row.get("best") else EMPTY,
            }
            for row in run.metrics
            if row["kind"] == "eval"
        )
        note = "These prompts chose the checkpoint, so its reward on them flatters it."
        yield _table(f"Held out: {run.folder}", steps, note)
    for c in report.comparisons:
        figures = _difference if c.rubric else _outcome
        note = "Among many categories, one will stand out by chance." if len(c.categories) > 3 else ""
        categories = ({"": name, **figures(counts)} for name, counts in c.categories.items())
        yield _table(f"By category: {c.title}", categories, note)
