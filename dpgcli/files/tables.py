"""CSV, TSV and workbooks as people save them: any usual delimiter, and perhaps a title above the header."""

import csv
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from dpgcli.errors import InputError
from dpgcli.files.source import MAX_ROW, Source
from dpgcli.records import Json

TITLE_LINES = 20  # how far down a table's header may be
MAX_WORKBOOK = 2**30  # bytes, unpacked
_DELIMITERS = ",;\t|"

# Each row with its line number. A row that cannot be read is the cause, so that it can be skipped.
Rows = Iterator[tuple[int, Json | str]]
# Whether a row with these field names holds what the reader is after.
Wanted = Callable[[Iterable[str]], bool]
Cells = Iterator[tuple[int, list[str] | str]]


def looks_like_names(cells: list[str]) -> bool:
    """Whether the cells are column names, and not a sentence that was split at its commas."""
    return all(len(cell.split()) <= 3 and cell[:1] != " " and not set(cell) & set("?!:") for cell in cells)


def is_header_line(line: str, wanted: Wanted) -> bool:
    """Whether the first line of a text that is not named as a table can only be a header."""
    readings = (_split(line, delimiter) for delimiter in _DELIMITERS)
    return any(looks_like_names(cells) and wanted(cells) for cells in readings)


def read_delimited(source: Source, lines: Iterator[str], wanted: Wanted) -> Rows:
    csv.field_size_limit(MAX_ROW)
    head = list(islice(lines, TITLE_LINES))
    readings = {delimiter: [_split(line, delimiter) for line in head] for delimiter in _DELIMITERS}
    headers = {delimiter: _find_header(rows, wanted) for delimiter, rows in readings.items()}

    def merit(delimiter: str) -> tuple[bool, int]:
        names = readings[delimiter][headers[delimiter]]
        return wanted(names), _filled(names)

    delimiter = max(_DELIMITERS, key=merit)
    start = headers[delimiter]
    names = readings[delimiter][start]
    records = _records(source, chain(head[start + 1 :], lines), start + 2, delimiter, len(names))
    return _named(source, start + 1, names, records, f"Quote text that holds {delimiter!r}")


def read_workbook(source: Source, wanted: Wanted, sheet: str | None) -> Rows:
    sheets = read_sheets(source)
    if sheet and sheet not in sheets:
        raise InputError(f"{source.name} has no sheet {sheet!r}. Its sheets are: {', '.join(sheets)}")
    heads = {name: list(islice(sheets[name], TITLE_LINES)) for name in ([sheet] if sheet else sheets)}
    starts = {name: _find_header(head, wanted) for name, head in heads.items() if any(map(any, head))}
    found = [name for name, start in starts.items() if wanted(heads[name][start])]
    if len(found) > 1:
        raise InputError(
            f"{source.name} has rows on several sheets ({', '.join(found)}). Choose one with --sheet"
        )
    if not starts:
        return iter(())
    name = next(iter(found or starts))
    head, start = heads[name], starts[name]
    records = enumerate(chain(head[start + 1 :], sheets[name]), start + 2)
    return _named(source, start + 1, head[start], records, "")


def read_sheets(source: Source) -> dict[str, Iterator[list[str]]]:
    """The rows of each visible sheet, as text. A formula gives the value that was saved with it."""
    import zipfile

    import openpyxl
    from openpyxl.utils.escape import unescape

    def rows(sheet: Any) -> Iterator[list[str]]:
        sheet.reset_dimensions()  # some programs write wrong ones
        try:
            for row in sheet.iter_rows(values_only=True):
                yield ["" if cell is None else unescape(str(cell)) for cell in row]
        except Exception as error:  # the XML parser's, and the archive's
            raise InputError(f"{source.name} is damaged: {error}") from None

    try:
        if sum(member.file_size for member in zipfile.ZipFile(source.bytes).infolist()) > MAX_WORKBOOK:
            raise ValueError(f"unpacked, it is past the limit of {MAX_WORKBOOK:,} bytes")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            workbook = openpyxl.load_workbook(source.bytes, read_only=True, data_only=True)
    except Exception as error:
        raise InputError(f"cannot read {source.name} as a workbook: {error}") from None
    return {sheet.title: rows(sheet) for sheet in workbook.worksheets if sheet.sheet_state == "visible"}


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter), []) if len(line) < csv.field_size_limit() else []


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _find_header(rows: list[list[str]], wanted: Wanted) -> int:
    """The index of the header among a table's first rows.

    A title is narrower than its table, so the header is the first row as wide as any. A cell further down
    that happens to say "Question" does not make its row the header:

        Ticket,Type,Text
        1,Question,Refund?
    """
    widths = [_filled(row) if looks_like_names(row) or wanted(row) else 0 for row in rows]
    named = [at for at, row in enumerate(rows) if wanted(row)]
    for at in named:
        is_data = 1 < max(widths[:at], default=0) >= widths[at] and not _is_below_title(rows, at)
        is_title = any(
            widths[later] > widths[at] and looks_like_names(rows[later]) for later in named if later > at
        )
        if not (is_data or is_title):
            return at
    return (
        widths.index(max(widths))
        if any(widths)
        else next((at for at, row in enumerate(rows) if _filled(row)), 0)
    )


def _is_below_title(rows: list[list[str]], at: int) -> bool:
    """Whether an empty row sets a row of plain words apart from a short title."""
    is_words = looks_like_names(rows[at]) and not any(map(str.isdigit, "".join(rows[at])))
    return is_words and not _filled(rows[at - 1]) and sum(map(any, rows[:at])) <= 2


def _records(source: Source, lines: Iterator[str], number: int, delimiter: str, width: int) -> Cells:
    """Each record's cells. One record spans several lines if a quoted cell holds a line break."""
    delimiter = delimiter if width > 1 else "\0"  # in a lone column, commas are text
    taken: list[str] = []
    reader = csv.reader(_copied(lines, taken), delimiter=delimiter, strict=True, skipinitialspace=True)
    while True:
        try:
            cells: list[str] | str = next(reader)
            if len(taken) > 1 and _look_like_rows(taken, delimiter, width):
                cells = f"a quotation mark joins this line to the next {len(taken) - 1}, which look like rows"
        except StopIteration:
            return
        except csv.Error as error:
            if "limit" in str(error):
                raise source.too_long(number) from None
            cells = "a quotation mark is not closed where its cell ends"
            # Programs that write tabs or a lone column often do not quote, so there the marks are text.
            if delimiter in "\t\0" and len(taken) == 1:
                cells = taken[0].split(delimiter)
        if isinstance(cells, str):
            cells = f'{cells}. Put the cell in quotation marks, and write " inside it as ""'
            if len(taken) > 1:  # to skip this row would be to skip those after it too
                raise source.error(number, cells)
        yield number, cells
        number += len(taken)
        taken.clear()


def _copied(lines: Iterator[str], into: list[str]) -> Iterator[str]:
    for line in lines:
        into.append(line)
        yield line


def _look_like_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether each line has a cell for every column. Prose has commas too, so there it must be numbered."""
    rows = [line.split(delimiter) for line in lines]
    numbered = {row[0].isdigit() for row in rows}
    alike = numbered == {True} or (delimiter == "\t" and len(numbered) == 1)
    return alike and all(len(row) == width and row[0].strip() for row in rows)


def _named(source: Source, header_line: int, header: list[str], records: Cells, remedy: str) -> Rows:
    names = [name.strip() for name in header]
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise source.error(header_line, f"two columns are named {name!r}. Rename one")
    for number, record in records:
        if isinstance(record, str):
            yield number, record
            continue
        cells = [cell.strip() for cell in record]
        if remedy and any(cells[len(names) :]):
            yield number, f"{len(cells)} cells under {len(names)} columns. {remedy}"
        elif sorted(cells) == sorted(names):  # the header of another file that was joined to this one
            names = cells
        elif any(cells):
            size = max(len(names), len(cells))
            columns = zip(names + [""] * (size - len(names)), cells + [""] * (size - len(cells)), strict=True)
            yield (
                number,
                {name or f"column {at}": cell for at, (name, cell) in enumerate(columns, 1) if name or cell},
            )
