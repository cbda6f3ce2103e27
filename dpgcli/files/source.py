"""A file or standard input, as lines of text."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from dpgcli.errors import InputError

MAX_ROW = 16 * 2**20  # characters; a context of a million tokens is about a quarter of this

_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # bytes that did not decode, or the zeros of UTF-16
_ARRAY = re.compile(r'\s*\[\s*["{]')


class Source:
    """An open input. A file can be read again from its start; a pipe flows once."""

    def __init__(self, path: str) -> None:
        piped = path == "-"
        self.name = "standard input" if piped else path
        self.suffix = Path(path).suffix.lower()
        try:
            self._file = open(  # noqa: SIM115
                0 if piped else path, encoding="utf-8-sig", errors="surrogateescape", closefd=not piped
            )
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror}") from None
        self.is_file = self._file.seekable() and not self._file.isatty()
        self._start = self._file.tell() if self.is_file else 0
        self._in_blocks = False  # the rest is wanted whole, so `lines` need not split it

    def lines(self) -> Iterator[str]:
        """Only a line feed or a carriage return ends a line: U+2028 and U+0085 are text."""
        if self.is_file:
            self._file.seek(self._start)
        number, self._in_blocks = 1, False
        while text := (self._file.read if self._in_blocks else self._file.readline)(MAX_ROW + 1):
            if bad := _NOT_TEXT.search(text):
                cause = "not UTF-8 text" + " (it holds a NUL)" * ("\0" in text)
                remedy = "Save the file as UTF-8 (in Excel, as 'CSV UTF-8')"
                raise self.error(number + text.count("\n", 0, bad.start()), f"{cause}. {remedy}")
            if len(text) > MAX_ROW and not self._in_blocks:
                # `json.dump` writes a whole array on one line.
                if number > 1 or self.suffix in (".csv", ".tsv", ".txt") or not _ARRAY.match(text):
                    raise self.too_long(number)
                self._in_blocks = True
            yield text
            number += text.count("\n")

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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Closing a pipe would wait for the thread that is blocked on reading it.
        if self.is_file:
            self._file.close()
