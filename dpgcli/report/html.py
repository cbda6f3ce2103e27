"""A report as one self-contained page."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from dpgcli.errors import InputError
from dpgcli.files.output import write_whole
from dpgcli.report.curves import charts
from dpgcli.report.data import ReportData
from dpgcli.report.examples import example_groups
from dpgcli.report.glossary import COLUMNS
from dpgcli.report.headlines import cost_sentence, sentences
from dpgcli.report.results import Report
from dpgcli.report.tables import tables

_OUR_PAGE = b'<meta name="generator" content="dpg">'


def check_page(path: Path, force: bool) -> None:
    """Raise if writing a page at `path` would replace something that is not one."""
    if not force and path.is_file():
        with path.open("rb") as file:
            if (start := file.read(1024)) and _OUR_PAGE not in start:
                raise InputError(
                    f"not replacing {path}: it is not a dpg report. Choose another name, or pass --force"
                )


def write_page(path: Path, report: Report, data: ReportData) -> None:
    write_whole(path, as_html(report, data).encode(errors="backslashreplace").decode())  # for lone surrogates


def as_html(report: Report, data: ReportData) -> str:
    script = (files("dpgcli.report") / "page/examples.js").read_text(encoding="utf-8")
    environment = Environment(
        loader=PackageLoader("dpgcli.report", "page"), autoescape=True, undefined=StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"default": vars}
    return environment.get_template("report.html").render(
        report=report,
        sentences=sentences(report),
        cost_sentence=cost_sentence,
        tables=tables(report),
        terms=COLUMNS,
        curves={run.folder: list(charts(run.metrics)) for run in report.runs},
        examples=example_groups(data),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
