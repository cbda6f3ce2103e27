"""Lines of text to numbered rows: JSONL, JSON, CSV, TSV, or a prompt a line."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import jsonlines

from dpgcli.files.source import MAX_ROW, Source
from dpgcli.records import Row

MAX_DEPTH = 100
MAX_DOCUMENT = 512 * 2**20  # characters in a JSON array, which is read whole
TITLE_LINES = 20  # how far down a table's header may be

Rows = Iterator[tuple[int, Row]]
# Whether a row with these field names holds what the reader is after.
Wanted = Callable[[Iterable[str]], bool]

_DECODER = json.JSONDecoder()
_GAP = re.compile(r"\s*")
_OPENS_OBJECT = re.compile(r"""\s*\{\s*(["']|$)""")
_OPENS_ARRAY = re.compile(r"""\s*\[\s*(["{]|\]?\s*$)""")
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"


def first_line(lines: Iterator[str]) -> tuple[str, Iterator[str]]:
    """The first line that is not blank, and all the lines again."""
    seen = []
    for line in lines:
        seen.append(line)
        if line.strip():
            return line, chain(seen, lines)
    return "", iter(seen)


def opens_json(line: str) -> bool:
    return bool(_OPENS_OBJECT.match(line) or _OPENS_ARRAY.match(line))


def read_rows(source: Source, lines: Iterator[str], wanted: Wanted) -> Rows:
    """The rows of `source`. Its format is told from its name and its first line."""
    first, lines = first_line(lines)
    if not first:
        return iter(())
    first_value = _parsed(first)
    is_object = isinstance(first_value, dict)
    if source.suffix in (".csv", ".tsv"):
        return _table(source, lines, wanted)
    named_json = source.suffix in (".json", ".jsonl", ".ndjson")
    # In a .txt file, a first line such as {"a": 1} is a prompt.
    if named_json or (opens_json(first) and (source.suffix != ".txt" or _holds(first, first_value, wanted))):
        spans_lines = first.lstrip().startswith("[") or first.strip() == "{"
        if not is_object and (spans_lines or source.suffix == ".json"):
            return _json_document(source, lines)
        return _json_lines(source, lines)
    if _header([first], wanted):
        return _table(source, lines, wanted)
    return _text_lines(source, lines, wanted)


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _holds(line: str, value: Any, wanted: Wanted) -> bool:
    record = value[0] if isinstance(value, list) and value else value
    return line.strip() in ("[", "{", "[{") or (isinstance(record, dict) and wanted(record))


def _text_lines(source: Source, lines: Iterator[str], wanted: Wanted) -> Rows:
    for number, line in enumerate(lines, 1):
        if number <= TITLE_LINES and (header := _header([line], wanted)) and _is_bare(header[2]):
            raise source.error(number, "this looks like a table's header. Delete the lines above it")
        if line.strip():
            yield number, {"prompt": line.strip()}


def _is_bare(names: list[str]) -> bool:
    return len(names) > 1 and not any(" " in name for name in names)


def _json_lines(source: Source, lines: Iterator[str]) -> Rows:
    number = 0

    def numbered() -> Iterator[str]:
        nonlocal number
        for line in lines:
            number += 1
            yield line

    try:
        for value in jsonlines.Reader(numbered(), loads=json.loads).iter(skip_empty=True, allow_none=True):
            yield number, _row(source, number, value)
    except jsonlines.InvalidLineError as error:
        raise _bad_json(source, number, error.__cause__) from None
    except RecursionError:
        raise source.error(number, _TOO_DEEP) from None


def _json_document(source: Source, lines: Iterator[str]) -> Rows:
    """An array's items, or indented objects one after another as `jq` prints them."""
    text = source.whole(MAX_DOCUMENT, lines)
    at, number = 0, 1

    def advance(to: int) -> str:
        nonlocal at, number
        gap = _GAP.match(text, to)
        assert gap
        number += text.count("\n", at, gap.end())
        at = gap.end()
        return text[at : at + 1]

    ahead, in_array = advance(0), False
    while ahead:
        if ahead == ("]" if in_array else "["):
            ahead, in_array = advance(at + 1), not in_array
            continue
        try:
            value, end = _DECODER.raw_decode(text, at)
        except ValueError as error:
            raise _bad_json(source, getattr(error, "lineno", number), error) from None
        except RecursionError:
            raise source.error(number, _TOO_DEEP) from None
        if end - at > MAX_ROW:
            raise source.too_long(number)
        yield number, _row(source, number, value)
        ahead = advance(end)
        if in_array and ahead == ",":
            ahead = advance(at + 1)
        elif in_array and ahead not in ("]", ""):
            raise source.error(number, "not valid JSON: a comma is missing")
    if in_array:
        raise source.error(number, "the JSON array is never closed. Is the file cut short?")


def _bad_json(source: Source, number: int, error: BaseException | None) -> Exception:
    cause = f"{error.msg}: column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
    return source.error(number, f"not valid JSON ({cause})")


def _row(source: Source, number: int, value: Any) -> Row:
    if isinstance(value, str):
        return {"prompt": value}
    if not isinstance(value, dict):
        raise source.error(number, "a row must be a JSON object or a string")
    level = [value]
    for _ in range(MAX_DEPTH):
        children = chain.from_iterable(node.values() if isinstance(node, dict) else node for node in level)
        level = [child for child in children if isinstance(child, dict | list)]  # type: ignore[misc]
        if not level:
            return value
    raise source.error(number, _TOO_DEEP)


def _header(lines: list[str], wanted: Wanted) -> tuple[int, str, list[str]] | None:
    """The index, delimiter and names of the line that names a wanted column."""
    found = []
    for index, line in enumerate(lines):
        for delimiter in ",;\t|" if len(line) < csv.field_size_limit() else "":
            names = [name.strip() for name in next(csv.reader([line], delimiter=delimiter), [])]
            if wanted(names):
                found.append((index, delimiter, names))
    # A title that reads "Question" is not the header when one with several columns follows it.
    several = (header for header in found if _is_bare([name for name in header[2] if name]))
    return next(several, max(found, key=lambda header: (-header[0], len(header[2])), default=None))


def _table(source: Source, lines: Iterator[str], wanted: Wanted) -> Rows:
    csv.field_size_limit(MAX_ROW)
    head = list(islice(lines, TITLE_LINES if source.suffix in (".csv", ".tsv") else 1))
    head += [] if head[-1].strip() else list(islice(lines, TITLE_LINES))
    # With no such line the first is taken, so that the error for its first row lists the columns.
    start, delimiter, names = _header(head, wanted) or _header(head, any) or (0, ",", [])
    if len(names) == 1:
        delimiter = "\0"  # in a lone column, commas are text
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise source.error(start + 1, f"two columns are named {name!r}. Rename one")
    keys = [name or f"column {index}" for index, name in enumerate(names, 1)]
    body = chain(head[start + 1 :], lines)
    reader = csv.reader(body, delimiter=delimiter, strict=True, skipinitialspace=True)
    number = start + 2
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells[len(names) :]):
                cause = f"{len(cells)} cells under {len(names)} columns. Quote text that holds {delimiter!r}"
                raise source.error(number, cause)
            if any(cells) and cells != names:
                cells += [""] * (len(names) - len(cells))
                row = zip(keys, names, cells, strict=False)
                yield number, {key: cell for key, name, cell in row if name or cell}
            number = start + 2 + reader.line_num
    except csv.Error as error:
        if "limit" in str(error):
            raise source.too_long(number) from None
        cause = 'a quotation mark is not closed where its cell ends. Inside a quoted cell, write " as ""'
        raise source.error(number, cause) from None
