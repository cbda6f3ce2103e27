"""A file or standard input, as lines of text."""

import re
from collections.abc import Iterator
from pathlib import Path

from dpgcli.errors import InputError

MAX_ROW = 16 * 2**20  # characters; a context of a million tokens is about a quarter of this

_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # bytes that did not decode, or the zeros of UTF-16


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

    def lines(self) -> Iterator[str]:
        """Only a line feed or a carriage return ends a line: U+2028 and U+0085 are text."""
        if self.is_file:
            self._file.seek(self._start)
        for number, line in enumerate(iter(lambda: self._file.readline(MAX_ROW + 1), ""), 1):
            if _NOT_TEXT.search(line):
                cause = "not UTF-8 text" + " (it holds a NUL)" * ("\0" in line)
                raise self.error(number, f"{cause}. Save the file as UTF-8 (in Excel, as 'CSV UTF-8')")
            if len(line) > MAX_ROW:
                raise self.too_long(number)
            yield line

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {cause}")

    def too_long(self, line: int) -> InputError:
        return self.error(line, f"longer than the limit of {MAX_ROW:,} characters for one line or row")

    def close(self) -> None:
        # Closing a pipe would wait for the thread that is blocked on reading it.
        if self.is_file:
            self._file.close()
