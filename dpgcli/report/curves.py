"""A training run's curves, as text and as SVG coordinates."""

from collections.abc import Iterator
from typing import NamedTuple

from dpgcli.records import Json

_FIGURES = {
    "reward": "reward {:.3f}",
    "baseline": "baseline {:.3f}",
    "current": "current instructions {:.3f}",
    "proposed": "proposed {:.3f}",
    "original": "plain answers {:.3f}",
    "loss": "loss {:.3f}",
    "kl": "KL {:.2f}",
    "rewrite_tokens": "rewrites of {:.0f} tokens",
    "fallbacks": "{:.0%} of rewrites unusable",
}
_CHARTS = {
    "Reward": {
        "sampled": ("train", "reward"),
        "greedy baseline": ("train", "baseline"),
        "current": ("train", "current"),
        "proposed": ("train", "proposed"),
        "held out": ("eval", "reward"),
    },
    "Loss": {"training": ("train", "loss"), "held out": ("eval", "loss")},
    "KL from the reference": {"sampled": ("train", "kl")},
    "Rewrite length in tokens": {
        "sampled": ("train", "rewrite_tokens"),
        "held out": ("eval", "rewrite_tokens"),
    },
    "Share of unusable rewrites": {"sampled": ("train", "fallbacks"), "held out": ("eval", "fallbacks")},
}
_BLOCKS = "\u2581\u2582\u2583\u2584\u2585\u2586\u2587\u2588"


class Chart(NamedTuple):
    title: str
    series: dict[str, list[tuple[float, float]]]  # (step, value)
    low: float
    high: float
    steps: int


def describe(row: Json) -> str:
    parts = [form.format(row[name]) for name, form in _FIGURES.items() if row.get(name) is not None]
    if row.get("outcome"):
        parts.append(f"the new {row['changed']} instruction is {row['outcome']}")
    return (
        ", ".join([*parts, *([f"{row['failed']} failed ({row['error']})"] if row.get("failed") else [])])
        or "nothing"
    )


def charts(metrics: list[Json], most_points: int = 200) -> Iterator[Chart]:
    steps = max((row["step"] for row in metrics), default=0) or 1
    for title, sources in _CHARTS.items():
        series = {
            name: _thinned(
                [
                    (row["step"], row[key])
                    for row in metrics
                    if row["kind"] == kind and row.get(key) is not None
                ],
                most_points,
            )
            for name, (kind, key) in sources.items()
        }
        if title == "Reward":
            plain = [row["original"] for row in metrics if row.get("original") is not None]
            series["original prompts"] = [(step, value) for value in plain for step in (0, steps)]
        if values := [value for points in series.values() for _, value in points]:
            yield Chart(
                title,
                {name: points for name, points in series.items() if points},
                min(values),
                max(values),
                steps,
            )


def _thinned(points: list[tuple[float, float]], most: int) -> list[tuple[float, float]]:
    size = -(-len(points) // most) or 1
    groups = (points[at : at + size] for at in range(0, len(points), size))
    return [(group[-1][0], sum(value for _, value in group) / len(group)) for group in groups]


def chart_lines(metrics: list[Json], width: int) -> Iterator[str]:
    """Each series as one line of blocks, on its chart's scale."""
    for chart in charts(metrics, max(10, width - 32)):
        yield f"{chart.title} ({chart.low:.3g} to {chart.high:.3g})"
        for name, points in chart.series.items():
            levels = (round(7 * (value - chart.low) / (chart.high - chart.low or 1)) for _, value in points)
            yield f"  {name:17}{points[-1][1]:9.3f}  {''.join(_BLOCKS[level] for level in levels)}"
