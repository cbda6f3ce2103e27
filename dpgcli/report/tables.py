"""A report as tables of text, the same for the terminal, Markdown and HTML."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from dpgcli.records import Json
from dpgcli.text import dollars


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""


def number(value: float | None, form: str = ".1f", unit: str = "") -> str:
    return "-" if value is None else f"{value:{form}}{unit}"


def _span(interval: Any, form: str = ".1f") -> str:
    return f"{interval[0]:{form}} to {interval[1]:{form}}" if interval else "-"


def titles(report: Json) -> list[str]:
    """A name for each comparison, with its judge where there are several."""
    several = len({c["judge"] for c in report["comparisons"]}) > 1
    return [f"{c['a']} vs {c['b']}" + (f" ({c['judge']})" if several else "") for c in report["comparisons"]]


def tables(report: Json) -> list[Table]:
    """Each table that has rows, less the columns that are empty in all of them."""
    kept = []
    for table in filter(lambda table: table.rows, _all(report)):
        used = [index for index, column in enumerate(zip(*table.rows, strict=True)) if set(column) != {"-"}]
        columns, *rows = ([row[index] for index in used] for row in (table.columns, *table.rows))
        kept.append(table._replace(columns=columns, rows=rows))
    return kept


def _outcome(c: Json) -> list[str]:
    counts = (f"{c[name]:,}" for name in ("a_wins", "ties", "b_wins"))
    return [*counts, number(c["win_rate"], unit="%"), _span(c["interval"])]


def _all(report: Json) -> Iterator[Table]:
    named = list(zip(titles(report), report["comparisons"], strict=True))
    outcome = ["Wins", "Ties", "Losses", "Win rate", "95% interval"]
    judges = ", ".join(dict.fromkeys(c["judge"] for _, c in named))
    yield Table(
        "Verdicts",
        ["", *outcome, "Net", "Invalid", "Failed"],
        [
            [
                name,
                *_outcome(c),
                number(c["net_win_rate"], "+.1f"),
                f"{c['invalid']:,}",
                number(c["failed"] or None, ","),
            ]
            for name, c in named
        ],
        f"Judged by {judges}. Win rate is wins plus half the ties; net (the paper's) is wins minus losses.",
    )
    yield Table(
        "Length and position",
        ["", "Length ratio", "Length-adjusted win rate", "Longer won", "First won", "Orders agree"],
        [
            [
                name,
                number(c["length_ratio"], ".2f"),
                f"{c['length_adjusted_win_rate']:.1f}% ({_span(span)})"
                if (span := c["length_adjusted_interval"])
                else "not estimable",
                *(
                    number(c[key], ".0f", "%")
                    for key in ("longer_win_rate", "first_position_win_rate", "order_agreement")
                ),
            ]
            for name, c in named
        ],
        "The adjusted rate needs each side to be the longer one in at least 5 pairs and 5% of them.",
    )
    yield Table(
        "Mean reward",
        ["", "First", "Second", "Gain", "95% interval"],
        [
            [
                name,
                *(number(mean, ".3f") for mean in c["mean_reward"]),
                number(gain[0], "+.3f"),
                _span(gain[1:], "+.3f"),
            ]
            for name, c in named
            if (gain := c["reward_gain"])
        ],
        "Pairs of identical answers are not scored.",
    )
    yield Table(
        "Agreement between judges",
        ["", "Judges", "Pairs", "Same verdict", "Kappa"],
        [
            [
                f"{x['a']} vs {x['b']}",
                " and ".join(x["judges"]),
                f"{x['n']:,}",
                number(x["agreement"], unit="%"),
                number(x["kappa"], ".2f"),
            ]
            for x in report["agreement"]
        ],
    )
    yield Table(
        "Each method, for one prompt",
        ["", "Rows", "Calls", "Tokens in", "Tokens out", "Seconds", "Cost", "Characters"],
        [
            [
                m["label"],
                f"{m['rows']:,}",
                number(m["mean_calls"]),
                *(number(m[f"mean_{side}_tokens"], ",.0f") for side in ("input", "output")),
                number(m["mean_seconds"]),
                dollars(m["mean_cost"]),
                number(m["mean_characters"], ",.0f"),
            ]
            for m in report["methods"]
        ],
        "A replayed call counts as it did when it was made. Seconds include waiting in a batch.",
    )
    yield Table(
        "Rows to look at",
        ["", "Failed", "Cut off", "Answered with no example"],
        [
            [
                m["label"],
                number(m["failed"] or None, ","),
                number(m["cut_off"] or None, ","),
                ", ".join(f"{why} {n:,}" for why, n in m["fallbacks"].items()) or "-",
            ]
            for m in report["methods"]
            if m["failed"] or m["cut_off"] or m["fallbacks"]
        ],
    )
    for rubric, measure, form, unit in (
        ("intent", "Share", ".1f", "%"),
        ("quality", "Mean (1 to 5)", ".2f", ""),
    ):
        yield Table(
            f"Rubric: {rubric}",
            ["", "Judge", "Question", "Rated", measure, "95% interval", "Invalid"],
            [
                [
                    r["label"],
                    r["judge"],
                    r["criterion"].replace("_", " "),
                    f"{r['n']:,}",
                    number(r["mean"], form, unit),
                    _span(r["interval"], form),
                    number(r["invalid"] or None, ","),
                ]
                for r in report["ratings"]
                if r["rubric"] == rubric
            ],
        )
    for run in report["runs"]:
        yield Table(
            f"Held out: {run['folder']}",
            ["Step", "Reward", "Original prompts", "Loss", "Rewrite tokens", "Unusable", "Best so far"],
            [
                [
                    str(row["step"]),
                    *(number(row.get(key), ".3f") for key in ("reward", "original", "loss")),
                    number(row.get("rewrite_tokens"), ".0f"),
                    number(row.get("fallbacks"), ".0%"),
                    "yes" * row["best"],
                ]
                for row in run["metrics"]
                if row["kind"] == "eval"
            ],
            "These prompts chose the checkpoint, so its reward on them flatters it.",
        )
    for name, c in named:
        yield Table(
            f"By category: {name}",
            ["", *outcome],
            [[category, *_outcome(counts)] for category, counts in c["categories"].items()],
            "Among many categories, one will stand out by chance." if len(c["categories"]) > 3 else "",
        )
