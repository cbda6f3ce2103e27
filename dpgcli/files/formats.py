"""Lines of text to numbered rows: JSONL, JSON, CSV, TSV, or a prompt a line."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import jsonlines

from dpgcli.files.source import MAX_ROW, Source
from dpgcli.files.tables import TITLE_LINES, Rows, Wanted, find_header, is_bare, read_table
from dpgcli.records import Row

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


def read_rows(source: Source, lines: Iterator[str], wanted: Wanted) -> Rows:
    """The rows of `source`. Its format is told from its name and its first line."""
    first, lines = first_line(lines)
    if not first:
        return iter(())
    first_value = _parsed(first)
    is_object = isinstance(first_value, dict)
    if source.suffix in (".csv", ".tsv"):
        return read_table(source, lines, wanted)
    named_json = source.suffix in (".json", ".jsonl", ".ndjson")
    # In a .txt file, a first line such as {"a": 1} is a prompt.
    if named_json or (opens_json(first) and (source.suffix != ".txt" or _holds(first, first_value, wanted))):
        spans_lines = first.lstrip().startswith("[") or first.strip() == "{"
        if not is_object and (spans_lines or source.suffix == ".json"):
            return _json_document(source, lines)
        return _json_lines(source, lines)
    if find_header([first], wanted):
        return read_table(source, lines, wanted)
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
        if number <= TITLE_LINES and (header := find_header([line], wanted)) and is_bare(header.names):
            raise source.error(number, "this looks like a table's header. Delete the lines above it")
        if line.strip():
            yield number, {"prompt": line.strip()}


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
