"""Showing a report."""

import contextlib
from typing import Literal

import typer

from dpgcli.cli.ui import terminal
from dpgcli.errors import RunStopped
from dpgcli.files.output import dumps
from dpgcli.report.curves import chart_lines
from dpgcli.report.headlines import sentences
from dpgcli.report.markdown import as_markdown
from dpgcli.report.results import Report
from dpgcli.report.tables import Table, tables

GATE_FAILED = 3  # the exit code
_NARROWEST_LABEL = 10


def print_report(report: Report, view: Literal["text", "json", "markdown"]) -> None:
    with contextlib.suppress(BrokenPipeError):
        if view == "text":
            _print(report)
        else:
            terminal.write(f"{dumps(report.to_json())}\n" if view == "json" else as_markdown(report))


def exit_if_unmet(report: Report) -> None:
    """End the command with an error if the gate failed, or if there was no verdict to report on."""
    if report.gate and not report.gate.passed:
        terminal.say(f"dpg: {report.gate.conclusion}", "red")
        raise typer.Exit(GATE_FAILED)
    judged = [*(one.n for one in report.comparisons), *(one.n for one in report.accuracy)]
    if judged and not any(judged):
        raise RunStopped("there is no valid verdict")


def _print(report: Report) -> None:
    import rich.table
    from rich import box
    from rich.text import Text

    def text(content: str, style: str = "") -> Text:
        return Text(terminal.inert(content), style)

    console = terminal.console(stderr=False)
    if not console.is_terminal:
        console.width = 200
    for sentence, comparison in sentences(report):
        colour = {"a": "green", "b": "red", None: "yellow"}[comparison.winner] if comparison else "default"
        console.print(text(sentence, f"bold {colour}"), soft_wrap=not console.is_terminal)
    for run in report.runs:
        console.print(text(f"Training: {run.folder}", "bold"))
        console.print(
            text("\n".join(chart_lines(run.metrics, min(console.width, 100))) or "No step has ended yet.")
        )
    for table in tables(report):
        columns = [
            rich.table.Column(text(name), justify="right" if at else "left", overflow="fold", width=width)
            for at, (name, width) in enumerate(zip(table.columns, _widths(table, console.width), strict=True))
        ]
        drawn = rich.table.Table(
            *columns,
            box=box.SIMPLE_HEAD,
            show_edge=False,
            pad_edge=False,
            collapse_padding=True,
            header_style="dim",
        )
        for row in table.rows:
            drawn.add_row(*map(text, row))
        console.print(text(f"\n{table.title}", "bold"), drawn)
        if remark := table.note or table.legend:
            console.print(text(remark, "dim"))


def _widths(table: Table, screen: int) -> list[int | None]:
    """Column widths that wrap headings and labels before figures. None leaves a width to Rich."""
    label, *columns = zip(table.columns, *table.rows, strict=True)
    gaps = 2 * len(columns)
    tight = [max(map(len, [*heading.split(), *cells])) for heading, *cells in columns]
    fits_as_it_is = sum(max(map(len, column)) for column in (label, *columns)) + gaps <= screen
    if fits_as_it_is or sum(tight) + gaps + _NARROWEST_LABEL > screen:
        return [None] * len(table.columns)
    return [None, *tight]
