"""Writing JSONL: to a stream row by row, or to a file that appears only when it is whole."""

import contextlib
import glob
import hashlib
import json
import os
import re
import shutil
import stat
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

import jsonlines

from dpgcli.errors import InputError, RunStopped
from dpgcli.files.formats import read_rows
from dpgcli.files.source import Source
from dpgcli.records import Row, is_ours

# Legal in JSON, but taken for line ends or commands by other programs, or not encodable.
_HAZARDS = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_ENCODER = json.JSONEncoder(ensure_ascii=False)


def dumps(value: Any) -> str:
    return _HAZARDS.sub(lambda char: f"\\u{ord(char[0]):04x}", _ENCODER.encode(value))


class Stream:
    """Rows written as they come."""

    def __init__(self, target: int | Path) -> None:
        self.to_stdout = isinstance(target, int)
        self._name = "standard output" if self.to_stdout else target
        try:
            self._file = open(target, "wb", closefd=not self.to_stdout)  # noqa: SIM115
        except OSError as error:
            raise InputError(f"cannot write {self._name}: {error.strerror}") from None
        self.may_block = not stat.S_ISREG(os.fstat(self._file.fileno()).st_mode)
        self._writer = jsonlines.Writer(self._file, dumps=dumps, flush=True)

    def write(self, rows: list[Row]) -> None:
        with self._reporting():
            self._writer.write_all(rows)

    def finish(self) -> None:
        """Every row has been written."""
        self._file.close()

    def abandon(self) -> Path | None:
        """The run stopped early. Returns the file that holds the rows so far, if there is one."""
        return None

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            raise RunStopped(f"cannot write {self._name}: {error.strerror}") from None


class WholeFile(Stream):
    """Rows gathered under another name, which replace `path` only if nothing in it would be lost.

    `expected` holds fields that every row of this run has, and `ids` its ids, where they are known.
    They let a clash be refused before any call is paid for.
    """

    def __init__(self, path: Path, expected: Row, ids: Container[str] | None, force: bool) -> None:
        self._path = path.resolve() if path.is_symlink() else path
        self._partial = self._path.with_name(f"{self._path.name}.{os.getpid()}.partial")
        self._written = 0
        self._owed = set() if force or not path.exists() else self._existing(expected, ids)
        if not self._path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {self._path.parent}")
        super().__init__(self._partial)
        if path.exists():
            shutil.copymode(path, self._partial)

    def write(self, rows: list[Row]) -> None:
        super().write(rows)
        self._written += len(rows)
        if self._owed:
            self._owed.difference_update(map(_digest, rows))

    def finish(self) -> None:
        if self._owed:
            raise RunStopped(self._refusal(f"{len(self._owed)} of its rows differ from this run's"))
        with self._reporting():
            os.fsync(self._file.fileno())
            super().finish()
            self._partial.replace(self._path)
            for stale in self._path.parent.glob(f"{glob.escape(self._path.name)}.*.partial"):
                if stale.name[len(self._path.name) + 1 : -len(".partial")].isdigit():
                    stale.unlink(missing_ok=True)

    def abandon(self) -> Path | None:
        with contextlib.suppress(OSError):  # a full disk fails the flush again
            self._file.close()
        if self._written:
            return self._partial
        self._partial.unlink(missing_ok=True)
        return None

    def _existing(self, expected: Row, ids: Container[str] | None) -> set[bytes]:
        digests = set()
        try:
            for row in existing_rows(self._path):
                if "error" in row:
                    continue
                if ids is not None and row["id"] not in ids:
                    raise InputError(f"it holds the id {row['id']!r}, which this run does not")
                for name, value in expected.items():
                    if row.get(name) != value:
                        raise InputError(f"its {name} is {row.get(name)!r}, and this run's is {value!r}")
                digests.add(_digest(row))
        except InputError as error:
            raise InputError(self._refusal(str(error))) from None
        return digests

    def _refusal(self, cause: str) -> str:
        return f"not replacing {self._path}: {cause}. Choose another name, or pass --force"


def existing_rows(path: Path) -> Iterator[Row]:
    with Source(str(path)) as source:
        source.suffix = ".jsonl"
        for _, row in read_rows(source, source.lines(), any):
            if not is_ours(row):
                raise InputError("dpg did not write it")
            yield row


def _digest(row: Row) -> bytes:
    """All of a row but how its calls went, which differs once they are replayed."""
    sides = {side: {**row[side], "calls": None} for side in "ab" if isinstance(row.get(side), dict)}
    return hashlib.sha256(json.dumps({**row, **sides, "calls": None}, sort_keys=True).encode()).digest()[:12]


def write_whole(path: Path, text: str) -> None:
    """Put `text` at `path` all at once, or leave what is there."""
    target = path.resolve()
    special = target.exists() and not target.is_file()
    draft = target if special else target.with_name(f"{target.name}.{os.getpid()}.partial")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(target)
    except OSError as error:
        raise RunStopped(f"cannot write {path}: {error.strerror}") from None


def open_output(path: str | None, expected: Row, ids: Container[str] | None, force: bool) -> Stream:
    if path in (None, "-", "/dev/stdout"):
        return Stream(1)
    target = Path(str(path))
    if target.exists() and not target.is_file():  # a device or a named pipe
        return Stream(target)
    return WholeFile(target, expected, ids, force)
