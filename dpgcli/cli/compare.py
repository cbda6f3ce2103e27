"""`dpg compare`"""

import sys
from typing import TYPE_CHECKING

from dpgcli.cli.display_options import PromptInput
from dpgcli.cli.parsing import Options, command
from dpgcli.errors import InputError
from dpgcli.settings import Settings

if TYPE_CHECKING:
    from dpgcli.client.async_client import AsyncClient

_HELP = {
    "responder": ("MODEL", "A model that answers. Repeat the option to compare several."),
    "system": ("TEXT", "A system message, or @FILE. Repeat the option to compare several."),
    "judge": (
        "JUDGE",
        "A chat model, reward:MODEL, FILE.py:FUNCTION, match, sheet:FILE or human. Default: "
        "$DPG_JUDGE, or the first responder.",
    ),
    "output": (
        "DIR",
        "The folder for the answers, the verdicts and report.html, or a .csv or .xlsx file for the "
        "verdicts alone. Default: dpg-compare.",
    ),
}


@command(
    Settings,
    main=("input", "responder", "system", "methods", "judge", "criteria", "output", "dry_run", "max_cost"),
    without=("context", "prompts"),
    repeatable=("responder", "system"),
    help=_HELP,
)
def compare(own: PromptInput, options: Options) -> None:
    """Find out which model, system message or method answers your prompts best.

    Every combination is a contestant, and the first is the baseline. This runs ask, judge and report in one
    step.

    \b
    Examples:
      dpg compare -i prompts.csv -m gpt-6-luna --judge gpt-6.2-sol --dry-run
      dpg compare -i prompts.csv -m gpt-6-luna -m gpt-5.4-mini -s @old.txt -s @new.txt \\
        --judge gpt-6.2-sol --criteria "Correct, kind and brief" -o results
    """
    from dpgcli.cli.ui.report_view import exit_if_unmet, print_report
    from dpgcli.cli.ui.run_view import RunView
    from dpgcli.files.source import Source
    from dpgcli.report.results import Report

    if not own.input and sys.stdin.isatty():
        raise InputError("give a file of prompts with -i")
    setups = {name: options.pop(name) for name in ("responder", "system") if name in options}
    view = RunView(own, {"output": "dpg-compare", **options})
    source = Source(own.input or "-", view.settings.encoding)
    reports: list[Report] = []

    async def job(client: "AsyncClient") -> None:
        result = await client.compare(source, **setups)
        if not view.settings.dry_run:
            reports.append(Report.from_json(result))
            view.notify(f"The results are in {view.settings.output}\n")
            print_report(reports[0], "json" if own.json else "text")

    try:
        view.execute(job)
    finally:
        for report in reports:  # a failed gate decides the exit code, even if some rows failed too
            exit_if_unmet(report)
