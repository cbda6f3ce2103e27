"""The sentences that open a report, the same for the terminal, Markdown and HTML."""

from dpgcli.judge.pairing import FEWEST_FOR_EXTRA_PAIRS
from dpgcli.report.contestants import quoted
from dpgcli.report.results import Comparison, Report
from dpgcli.report.tables import money


def sentences(report: Report) -> list[tuple[str, Comparison | None]]:
    """The report's conclusions in the order of reading, each with its comparison if it has one."""
    several = [one.conclusion for one in report.rankings if len(one.entries) >= FEWEST_FOR_EXTRA_PAIRS]
    # With one or two comparisons, the reader wants those first. A ranking of two adds only the cheaper one.
    few = [
        one.conclusion
        for one in report.rankings
        if one.conclusion not in several and (len(one.entries) > 2 or (len(one.top) > 1 and one.cheapest))
    ]
    closing = [*few, *(one.conclusion for one in report.accuracy)]
    closing += [report.gate.conclusion] if report.gate else []
    return [
        *((sentence, None) for sentence in several),
        *((one.conclusion, one) for one in report.comparisons),
        *((sentence, None) for sentence in closing),
    ]


def cost_sentence(comparison: Comparison, report: Report) -> str:
    """What side `a` takes for one prompt, beside what `b` takes."""
    spending = {one.label: one for one in report.methods}
    if comparison.a not in spending or comparison.b not in spending:
        return ""
    a, b = spending[comparison.a], spending[comparison.b]
    amounts = [
        (a.mean_calls, b.mean_calls, ".1f", "calls"),
        (a.mean_tokens, b.mean_tokens, ",.0f", "tokens"),
        (a.mean_seconds, b.mean_seconds, ".2f", "seconds"),
    ]
    parts = [
        f"{mine:{form}} {unit} against {theirs:{form}}"
        for mine, theirs, form, unit in amounts
        if mine is not None and theirs is not None
    ]
    if not parts:
        return ""
    if a.mean_cost == b.mean_cost:
        price = {None: "The price is unknown", 0.0: "Neither is charged for"}.get(
            a.mean_cost, "They cost the same"
        )
    else:
        mine, theirs = (money(None if one.mean_cost is None else 1000 * one.mean_cost) for one in (a, b))
        price = f"For 1,000 prompts that is {mine} against {theirs}"
    return f"For each prompt, {quoted(a.label)} takes {', '.join(parts)}. {price}."
