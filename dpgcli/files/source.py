"""A file or standard input, as lines of text."""

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from dpgcli.errors import InputError

MAX_ROW = 16 * 2**20  # characters; a context of a million tokens is about a quarter of this

_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # zeros, or bytes that did not decode
_ARRAY = re.compile(r'\s*\[\s*["{]')
_NOT_READ = {
    ".parquet": "Parquet",
    ".arrow": "Arrow",
    ".feather": "Arrow",
    ".ods": "OpenDocument",
    ".pdf": "PDF",
    ".xls": "Excel 97",
    ".xlsb": "Excel binary",
    ".numbers": "Numbers",
    ".docx": "Word",
    **{suffix: f"{suffix[1:]} archive" for suffix in (".zip", ".zst", ".bz2", ".xz", ".7z", ".tar")},
}


class Source:
    """An open input. A file can be read again from its start; a pipe flows once."""

    def __init__(self, path: str, encoding: str | None = None) -> None:
        piped, compressed = path == "-", path.lower().endswith(".gz")
        self.name = "standard input" if piped else path
        self.suffix = Path(path[:-3] if compressed else path).suffix.lower()
        if self.suffix in _NOT_READ:
            remedy = "Save it as JSONL, CSV or .xlsx"
            raise InputError(
                f"{path} is in the {_NOT_READ[self.suffix]} format, which dpg does not read. {remedy}"
            )
        try:
            raw = open(0 if piped else path, "rb", closefd=not piped)  # noqa: SIM115
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror}") from None
        self.is_file = raw.seekable() and not raw.isatty()
        self._raw = raw
        self.bytes = gzip.GzipFile(fileobj=raw) if compressed else raw
        self._start = self.bytes.tell() if self.is_file else 0
        self._encoding = encoding
        self._text: io.TextIOWrapper | None = None
        self._in_blocks = False  # the rest is wanted whole, so `lines` need not split it

    def lines(self) -> Iterator[str]:
        """Only a line feed or a carriage return ends a line: U+2028 and U+0085 are text."""
        number, self._in_blocks = 1, False
        try:
            file = self._decoded()
            while text := (file.read if self._in_blocks else file.readline)(MAX_ROW + 1):
                if bad := _NOT_TEXT.search(text):
                    raise self._not_text(number + text.count("\n", 0, bad.start()))
                if len(text) > MAX_ROW and not self._in_blocks:
                    # `json.dump` writes a whole array on one line.
                    if number > 1 or self.suffix in (".csv", ".tsv", ".txt") or not _ARRAY.match(text):
                        raise self.too_long(number)
                    self._in_blocks = True
                # Files joined with `cat` each bring their own byte-order mark.
                yield text if self._in_blocks else text.removeprefix("\ufeff")
                number += text.count("\n")
        except UnicodeError:
            raise self._not_text(number) from None
        except (OSError, EOFError, LookupError, zlib.error) as error:
            raise InputError(f"cannot read {self.name}: {error}") from None

    def _decoded(self) -> io.TextIOWrapper:
        if self._text:
            self._text.detach()
        if self.is_file:
            self.bytes.seek(self._start)
        # Despite its module, this reads the byte-order mark of any text.
        marked = json.detect_encoding(self.bytes.peek(4)[:4])
        encoding = self._encoding if self._encoding and marked == "utf-8" else marked
        self._text = io.TextIOWrapper(self.bytes, encoding, "surrogateescape")
        return self._text

    def whole(self, limit: int = MAX_ROW, begun: Iterator[str] | None = None) -> str:
        """All the text. `begun` is this source's lines, from the first, if some have been looked at."""
        kept, size = [], 0
        for text in begun or self.lines():
            kept.append(text)
            size, self._in_blocks = size + len(text), True
            if size > limit:
                remedy = "Use JSONL, a row a line"
                raise InputError(f"{self.name} is past the limit of {limit:,} characters. {remedy}")
        return "".join(kept)

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {cause}")

    def too_long(self, line: int) -> InputError:
        return self.error(line, f"longer than the limit of {MAX_ROW:,} characters for one line or row")

    def _not_text(self, line: int) -> InputError:
        remedy = (
            "Name its encoding, such as --encoding cp1252 for a CSV from a Western Excel, or save it as UTF-8"
        )
        return self.error(line, f"not {self._encoding or 'UTF-8'} text. {remedy}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Closing a pipe would wait for the thread that is blocked on reading it.
        if self.is_file:
            self._raw.close()


def read_text(path: str, encoding: str | None = None) -> str:
    with Source(path, encoding) as source:
        return source.whole()


def text_or_file(value: str, option: str, encoding: str | None = None) -> str:
    """The value of an option that takes text, or `@FILE`. `@@` stands for a first character that is `@`."""
    if not value.startswith("@") or value.startswith("@@"):
        return value.removeprefix("@")
    path = Path(value[1:]).expanduser() if value.startswith("@~/") else Path(value[1:])
    try:
        text = read_text(str(path), encoding).strip()
    except InputError as error:
        raise InputError(f"{option}: {error}. To give text that starts with @, write @@") from None
    if not text:
        raise InputError(f"{option}: {path} is empty")
    return text


def names_a_file(prompt: str) -> bool:
    """Whether what was given as a prompt is more likely meant as the name of a file of prompts."""
    return bool(re.search(r"[./\\]\w+$", prompt)) and os.path.isfile(prompt)  # noqa: PTH113 (Path's can raise)
