"""`dpg report`"""

from typing import Annotated

from typer import Argument, Option

from dpgcli.cli.options import Force, text_option


def report(
    files: Annotated[
        list[str] | None,
        Argument(metavar="FILE...", help="Verdicts, ratings, answers or training runs. [default: stdin]"),
    ] = None,
    json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    markdown: Annotated[bool, Option("--markdown", help="Print the report as Markdown.")] = False,
    html: Annotated[str | None, text_option("FILE", "Also write a page with charts and examples.")] = None,
    force: Force = False,
) -> None:
    """Say which side won, how surely, and at what cost.

    \b
    Examples:
      dpg report verdicts.jsonl --html report.html
      dpg judge a.jsonl b.jsonl | dpg report --json
      dpg report by-gpt-4o.jsonl by-me.jsonl
    """
    from dpgcli.cli.reporting import show_report

    show_report(files or [], json, markdown, html, force)
