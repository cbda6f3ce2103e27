"""Writing records as a table in which every cell stays text."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from dpgcli.files.source import Source
from dpgcli.files.tables import read_sheets
from dpgcli.records import Call, Json
from dpgcli.text import without_surrogates

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
MAX_CELL = 32_000  # characters; Excel would cut a cell a little past this

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e-?\d+)?")
# What XML cannot hold, and text that would be taken for the escape that stands for it.
_XML_ESCAPED = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_TOTALS = {name: name for name in ("input_tokens", "output_tokens", "cost")} | {"seconds": "added_seconds"}


def flatten(row: Json, prefix: str = "") -> dict[str, str]:
    """A record's row as cells. A nested field is named by its path, and calls are summed."""
    cells: dict[str, str] = {}
    for name, value in row.items():
        if name == "v" or value is None:
            continue
        if name == "calls" and isinstance(value, list) and not prefix.startswith(("meta.", "request.")):
            calls = [Call(**call) for call in value]
            for column, attribute in _TOTALS.items() if calls else ():
                amounts = [getattr(call, attribute) for call in calls]
                cells[prefix + column] = "" if None in amounts else f"{round(sum(amounts), 8)}"
        elif name == "rounds" and not prefix:
            cells["reasons"] = "\n\n".join(
                f"Shown {one['first']} first: {one['text']}" for one in value if one["text"]
            )
        elif isinstance(value, dict):
            cells |= flatten(value, f"{prefix}{name}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            cells |= split_long(prefix + name, text)
    return cells


def split_long(name: str, text: str) -> dict[str, str]:
    """A text in as many cells as it needs."""
    pieces = [text[at : at + MAX_CELL] for at in range(0, len(text), MAX_CELL)] or [""]
    return {f"{name} ({number})" if number > 1 else name: piece for number, piece in enumerate(pieces, 1)}


def write_table(path: Path, suffix: str, columns: list[str], rows: Iterable[dict[str, str]]) -> None:
    lines = (
        [without_surrogates(row.get(name, "")) for name in columns] for row in _with_header(columns, rows)
    )
    if suffix == ".xlsx":
        return _write_workbook(path, lines)
    # The byte-order mark tells Excel that this is UTF-8, and an apostrophe that a cell is not a formula.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if suffix == ".tsv" else ",")
        writer.writerows([_as_text(cell) for cell in line] for line in lines)
    return None


def read_table(path: Path) -> Iterator[dict[str, str]]:
    """The rows of a table that `write_table` wrote, with the cells that are not empty."""
    with Source(str(path)) as source:
        if source.suffix == ".xlsx":
            lines: Iterator[list[str]] = next(iter(read_sheets(source).values()), iter(()))
        else:
            csv.field_size_limit(2 * MAX_CELL)
            lines = csv.reader(source.lines(), delimiter="\t" if source.suffix == ".tsv" else ",")
        columns = next(lines, [])
        yield from (dict(zip(columns, line, strict=False)) for line in lines if any(line))


def _with_header(columns: list[str], rows: Iterable[dict[str, str]]) -> Iterator[dict[str, str]]:
    yield {name: name for name in columns}
    yield from rows


def _as_text(cell: str) -> str:
    return (
        f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell.replace("\0", "\ufffd")
    )


def _write_workbook(path: Path, lines: Iterable[list[str]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("dpg")
    sheet.freeze_panes = "A2"
    wrapped, bold = Alignment(wrap_text=True, vertical="top"), Font(bold=True)
    for number, line in enumerate(lines):
        cells = [
            WriteOnlyCell(sheet, _XML_ESCAPED.sub(lambda char: f"_x{ord(char[0]):04X}_", text))
            for text in line
        ]
        for column, cell in enumerate(cells, 1):
            cell.data_type, cell.alignment = "s", wrapped  # else a text that starts with = is a formula
            if not number:
                is_long = re.search("prompt|response|answer|text|reason|reference|question", line[column - 1])
                cell.font, sheet.column_dimensions[get_column_letter(column)].width = (
                    bold,
                    60 if is_long else 16,
                )
        sheet.append(cells)
    workbook.save(path)
