"""A report as one self-contained page."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from dpgcli.errors import InputError
from dpgcli.files.output import write_whole
from dpgcli.records import Json
from dpgcli.report.curves import charts
from dpgcli.report.data import ReportData
from dpgcli.report.tables import tables, titles

MAX_TEXT = 20_000  # characters of one text in the browser of examples
_OUR_PAGE = b'<meta name="generator" content="dpg">'


def check_page(path: Path, force: bool) -> None:
    """Raise if writing a page at `path` would replace something that is not one."""
    if not force and path.is_file():
        with path.open("rb") as file:
            if (start := file.read(1024)) and _OUR_PAGE not in start:
                raise InputError(
                    f"not replacing {path}: it is not a dpg report. Choose another name, or pass --force"
                )


def write_page(path: Path, report: Json, data: ReportData) -> None:
    write_whole(path, as_html(report, data).encode(errors="backslashreplace").decode())  # for lone surrogates


def _text(value: Any) -> str:
    text = "" if value is None else str(value)
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}\n[{len(text) - MAX_TEXT:,} more characters]"


def _example(row: Json) -> Json:
    side_fields = ("response", "derived_prompt", "derived_response", "fallback", "cut_off")
    return {
        **{
            name: _text(row.get(name)) for name in ("id", "prompt", "context", "system", "category", "winner")
        },
        **{side: {name: _text(row[side].get(name)) for name in side_fields} for side in "ab"},
        "rounds": [
            {name: _text(one.get(name)) for name in ("first", "text", "choice")}
            for one in row.get("rounds", ())
        ],
        "rewards": row.get("rewards") and {side: float(row["rewards"][side]) for side in "ab"},
    }


def as_html(report: Json, gathered: ReportData) -> str:
    script = (files("dpgcli.report") / "page/examples.js").read_text(encoding="utf-8")
    examples = [
        {
            "title": title,
            "a": c.a,
            "b": c.b,
            "total": len(c.verdicts),
            "rows": list(map(_example, c.examples)),
        }
        for title, c in zip(titles(report), gathered.contests.values(), strict=True)
    ]
    environment = Environment(
        loader=PackageLoader("dpgcli.report", "page"), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("report.html").render(
        report=report,
        comparisons=list(zip(titles(report), report["comparisons"], strict=True)),
        tables=tables(report),
        curves={name: list(charts(metrics)) for name, metrics in gathered.runs.items()},
        examples=examples,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
