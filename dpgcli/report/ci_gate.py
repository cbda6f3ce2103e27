"""The gate of `--fail-below`: whether every candidate is shown to reach a rate."""

from dpgcli.report.ratings import PLAIN
from dpgcli.report.results import Accuracy, Comparison, Gate, Report
from dpgcli.text import counted


def check_gate(report: Report, rate: float) -> Gate:
    """Check each win rate, and each accuracy except the plain answer's where it is only the baseline."""
    # Nobody asks for less than one percent, and a gate that read 0.5 so would pass anything.
    rate = 100 * rate if rate < 1 else rate
    candidates: list[Comparison | Accuracy] = [one for one in report.comparisons if not one.rubric]
    candidates += [one for one in report.accuracy if one.label != PLAIN] or report.accuracy
    failures = [f"{one.title}: {reason}" for one in candidates if (reason := _failure(one, rate))]
    if not candidates:
        failures = ["there is no win rate or accuracy to check"]
    if failures:
        return Gate(
            fail_below=rate, passed=False, conclusion=f"The gate of {rate:g}% failed. {'; '.join(failures)}."
        )
    lowest = min(one.worst_case_low for one in candidates)
    conclusion = f"The gate of {rate:g}% passed: no interval goes below {lowest:.1f}%."
    return Gate(fail_below=rate, passed=True, conclusion=conclusion)


def _failure(one: Comparison | Accuracy, rate: float) -> str | None:
    if one.unreliable:
        return one.unreliable
    if not one.interval:
        return "there is no valid verdict"
    if one.interval[0] < rate:
        measure = "accuracy" if isinstance(one, Accuracy) else "win rate"
        return f"the interval of its {measure} goes down to {one.interval[0]:.1f}%"
    if one.worst_case_low < rate:
        missing = one.missing if isinstance(one, Accuracy) else one.invalid + one.failed + one.unjudged
        return (
            f"too many rows are missing to tell, since {counted(missing, 'row')} with no verdict could "
            f"bring the interval down to {one.worst_case_low:.1f}%"
        )
    if isinstance(one, Comparison) and rate >= 50 and one.winner != "a":  # it asks for an improvement
        return "its lead can arise by chance"
    return None
