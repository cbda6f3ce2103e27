"""Showing a report."""

import contextlib
import sys
from pathlib import Path

from dpgcli.cli import terminal
from dpgcli.errors import InputError, RunStopped
from dpgcli.files.output import dumps, write_whole
from dpgcli.files.source import Source
from dpgcli.records import Row
from dpgcli.report.curves import chart_lines
from dpgcli.report.gather import Gathered
from dpgcli.report.markdown import as_markdown
from dpgcli.report.summary import summary_of
from dpgcli.report.tables import tables
from dpgcli.train.folder import RunFolder

_OUR_PAGE = b'<meta name="generator" content="dpg">'


def check_page(html: str | None, force: bool) -> None:
    if html and not force and Path(html).is_file():
        with Path(html).open("rb") as file:
            if (start := file.read(1024)) and _OUR_PAGE not in start:
                raise InputError(
                    f"not replacing {html}: it is not a dpg report. Choose another name, or pass --force"
                )


def show_report(files: list[str], json: bool, markdown: bool, html: str | None, force: bool) -> None:
    if json + markdown + (html == "-") > 1:
        raise InputError("choose one view for standard output")
    if not files and sys.stdin.isatty():
        raise InputError("give a file of verdicts or answers, or pipe one in")
    check_page(html, force)
    gathered = Gathered()
    for name in dict.fromkeys(files or ["-"]):
        if Path(name).is_dir():
            run = RunFolder(Path(name))
            run.plan()  # or it is not a run
            gathered.runs[name] = run.logged("metrics")
            continue
        with Source(name) as source:
            gathered.read(source)
    report = summary_of(gathered)
    with contextlib.suppress(BrokenPipeError):
        if html:
            from dpgcli.report.html import as_html

            page = terminal.inert(as_html(report, gathered))  # a lone surrogate cannot be written
            if html == "-":
                return terminal.write(page)
            write_whole(Path(html), page)
        if json or markdown:
            terminal.write(f"{dumps(report)}\n" if json else as_markdown(report))
        else:
            _print(report)
    if report["comparisons"] and not any(comparison["n"] for comparison in report["comparisons"]):
        raise RunStopped("there is no valid verdict")
    return None


def _print(report: Row) -> None:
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
