"""A source's rows, whatever its format: JSONL, JSON, a table, or a prompt a line."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import jsonlines

from dpgcli.files.source import MAX_ROW, Source
from dpgcli.files.tables import Rows, Wanted, is_header_line, read_delimited, read_workbook
from dpgcli.records import Json

MAX_DEPTH = 100
MAX_DOCUMENT = 512 * 2**20  # characters in a JSON array, which is read whole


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


def read_rows(
    source: Source, wanted: Wanted, lines: Iterator[str] | None = None, sheet: str | None = None
) -> Rows:
    """The rows of `source` with their line numbers. Its format is told from its name and its first line.

    `wanted` recognises a header or a record. If reading has begun, `lines` gives the lines from the first.
    """
    if source.suffix in (".xlsx", ".xlsm"):
        return read_workbook(source, wanted, sheet)
    first, lines = first_line(lines or source.lines())
    if not first:
        return iter(())
    if source.suffix in (".csv", ".tsv"):
        return read_delimited(source, lines, wanted)
    first_value = _parsed(first)
    named_json = source.suffix in (".json", ".jsonl", ".ndjson")
    # In a .txt file, a first line such as {"a": 1} is a prompt.
    if named_json or (opens_json(first) and (source.suffix != ".txt" or _holds(first, first_value, wanted))):
        spans_lines = first.lstrip().startswith("[") or first.strip() == "{"
        is_document = not isinstance(first_value, dict) and (spans_lines or source.suffix == ".json")
        return _unwrapped(_json_document(source, lines) if is_document else json_lines(source, lines), wanted)
    if is_header_line(first, wanted):
        return read_delimited(source, lines, wanted)
    return ((number, {"prompt": line.strip()}) for number, line in enumerate(lines, 1) if line.strip())


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _holds(line: str, value: Any, wanted: Wanted) -> bool:
    record = value[0] if isinstance(value, list) and value else value
    return line.strip() in ("[", "{", "[{") or (isinstance(record, dict) and wanted(record))


def _unwrapped(rows: Rows, wanted: Wanted) -> Rows:
    """The rows inside a file that is one object, such as {"data": [...]} or {"prompt": ["a", "b"]}."""
    for number, row in rows:
        inner = _inner_rows(row, wanted) if isinstance(row, dict) else None
        following = next(rows, None) if inner else None
        if inner and not following:
            yield from ((number, _row(item)) for item in inner)
        else:
            yield from chain([(number, row)], filter(None, [following]), rows)


def _inner_rows(row: Json, wanted: Wanted) -> list[Any] | None:
    if not wanted(row):
        lists = [value for value in row.values() if isinstance(value, list) and value]
        return lists[0] if len(lists) == 1 else None
    # Columns, as lists or as pandas writes them: {"prompt": {"0": "a", "1": "b"}}.
    columns = [
        list(v.values()) if isinstance(v, dict) and all(map(str.isdigit, v)) else v for v in row.values()
    ]
    if {"turns", "messages", "conversations"} & set(row) or not all(isinstance(v, list) for v in columns):
        return None
    if len(set(map(len, columns))) > 1 or any(
        isinstance(item, dict) for column in columns for item in column
    ):
        return None
    return [dict(zip(row, values, strict=True)) for values in zip(*columns, strict=True)]


def json_lines(source: Source, lines: Iterator[str]) -> Rows:
    number = 0

    def numbered() -> Iterator[str]:
        nonlocal number
        for line in lines:
            number += 1
            yield line

    reader = jsonlines.Reader(numbered(), loads=json.loads)
    while True:
        try:
            row = _row(reader.read(skip_empty=True, allow_none=True))
        except EOFError:
            return
        except jsonlines.InvalidLineError as error:
            row = _not_json(error.__cause__)
        except RecursionError:
            row = _TOO_DEEP
        yield number, row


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
            raise source.error(getattr(error, "lineno", number), _not_json(error)) from None
        except RecursionError:
            raise source.error(number, _TOO_DEEP) from None
        if end - at > MAX_ROW:
            raise source.too_long(number)
        yield number, _row(value)
        ahead = advance(end)
        if in_array and ahead == ",":
            ahead = advance(at + 1)
        elif in_array and ahead not in ("]", ""):
            raise source.error(number, "not valid JSON: a comma is missing")
    if in_array:
        raise source.error(number, "the JSON array is never closed. Is the file cut short?")


def _not_json(error: BaseException | None) -> str:
    cause = f"{error.msg}: column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
    return f"not valid JSON ({cause})"


def _row(value: Any) -> Json | str:
    if isinstance(value, str):
        return {"prompt": value}
    if not isinstance(value, dict):
        return "a row must be a JSON object or a string"
    level = [value]
    for _ in range(MAX_DEPTH):
        children = chain.from_iterable(node.values() if isinstance(node, dict) else node for node in level)
        level = [child for child in children if isinstance(child, dict | list)]  # type: ignore[misc]
        if not level:
            return value
    return _TOO_DEEP
