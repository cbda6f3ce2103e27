"""`dpg report`"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument

from dpgcli.cli.parsing import Options, command
from dpgcli.errors import InputError
from dpgcli.options import option, with_options
from dpgcli.settings import GateOptions

_FILES = "Verdicts, ratings or answers, or a folder of `compare` or `train`. Default: standard input."


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """Options"""

    json: bool = option(False, "Print the figures as JSON.")
    markdown: bool = option(False, "Print the report as Markdown.")
    html: str | None = option(None, "Also write a web page with charts and examples.", "FILE")
    force: bool = option(False, "Let the page replace a file that is not a dpg report.")


@command(GateOptions)
def report(
    own: ReportOptions,
    options: Options,
    files: Annotated[list[str] | None, Argument(metavar="FILE...", help=_FILES)] = None,
) -> None:
    """Say which side won, how sure that is, and what it cost.

    \b
    Examples:
      dpg report verdicts.jsonl --html report.html
      dpg judge a.jsonl b.jsonl | dpg report --json
      dpg report by-a-model.jsonl by-me.jsonl
      dpg report dpg-compare --fail-below 45
    """
    from dpgcli.cli.ui import terminal
    from dpgcli.cli.ui.report_view import exit_if_unmet, print_report
    from dpgcli.report.data import ReportData
    from dpgcli.report.html import as_html, check_page, write_page
    from dpgcli.report.input_files import read_into
    from dpgcli.report.summary import build_report

    gate = with_options(GateOptions(), options)
    if own.json + own.markdown + (own.html == "-") > 1:
        raise InputError("choose one view for standard output")
    if not files and sys.stdin.isatty():
        raise InputError("give a file of verdicts or answers, or pipe one in")
    if own.html:
        check_page(Path(own.html), own.force)
    data = ReportData(with_examples=bool(own.html))
    for name in dict.fromkeys(files or ["-"]):
        read_into(data, name)
    summary = build_report(data, gate.fail_below)
    if own.html == "-":
        terminal.write(as_html(summary, data))
    else:
        if own.html:
            write_page(Path(own.html), summary, data)
        print_report(summary, "json" if own.json else "markdown" if own.markdown else "text")
    exit_if_unmet(summary)
