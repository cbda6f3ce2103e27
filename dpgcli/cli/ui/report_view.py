"""Showing a report."""

import contextlib

from dpgcli.cli.ui import terminal
from dpgcli.errors import RunStopped
from dpgcli.files.output import dumps
from dpgcli.records import Json
from dpgcli.report.curves import chart_lines
from dpgcli.report.markdown import as_markdown
from dpgcli.report.tables import tables


def print_report(report: Json, view: str) -> None:
    """Print the report as `text`, `json` or `markdown`."""
    with contextlib.suppress(BrokenPipeError):
        if view == "text":
            _print(report)
        else:
            terminal.write(f"{dumps(report)}\n" if view == "json" else as_markdown(report))
    if report["comparisons"] and not any(comparison["n"] for comparison in report["comparisons"]):
        raise RunStopped("there is no valid verdict")


def _print(report: Json) -> None:
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    def text(content: str, style: str = "") -> Text:
        return Text(terminal.inert(content), style)

    console = terminal.console(stderr=False)
    if not console.is_terminal:
        console.width = 200
    for comparison in report["comparisons"]:
        colour = {"a": "green", "b": "red", None: "yellow"}[comparison["winner"]]
        console.print(text(comparison["conclusion"], f"bold {colour}"), soft_wrap=not console.is_terminal)
    for run in report["runs"]:
        console.print(text(f"Training: {run['folder']}", "bold"))
        console.print(
            text("\n".join(chart_lines(run["metrics"], min(console.width, 100))) or "No step has ended yet.")
        )
    for table in tables(report):
        columns = [
            Column(text(name), justify="right" if at else "left", overflow="fold")
            for at, name in enumerate(table.columns)
        ]
        drawn = Table(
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
        if table.note:
            console.print(text(table.note, "dim"))
