"""Stored replies, which are the one mechanism for resuming, and a person's marks."""

import contextlib
import hashlib
import json
import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dpgcli.errors import RunStopped

FORMAT = 1
_OPEN_SECONDS = 30
_FROM_A_MODEL = """reply LIKE '{"text": %'"""


class Damaged(RunStopped):
    """The file is not a readable database."""


def cache_path() -> Path:
    from platformdirs import user_cache_path

    folder = os.environ.get("DPG_CACHE_DIR")
    return (Path(folder).expanduser() if folder else user_cache_path("dpg")) / "replies.sqlite3"


def key_of(**parts: Any) -> bytes:
    """A hash of the parts. Empty ones are left out, so that adding a kind keeps the stored keys valid."""
    given = {name: part for name, part in parts.items() if part or type(part) in (int, float)}
    return hashlib.sha256(json.dumps(given, sort_keys=True).encode()).digest()


class Store:
    """JSON values in SQLite. Several processes can share it, and a killed one leaves it whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reporting():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not path.exists():  # closing any handle on a database would drop this process's locks on it
                path.touch(mode=0o600)
            self._db = sqlite3.connect(path, _OPEN_SECONDS, isolation_level=None, check_same_thread=False)
            deadline = time.monotonic() + _OPEN_SECONDS
            while not self._prepare(deadline):
                time.sleep(0.02)

    def _prepare(self, deadline: float) -> bool:
        try:
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise RunStopped(f"a newer dpg wrote {self.path}. Upgrade dpgcli, or set DPG_CACHE_DIR")
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = NORMAL")
            if not found:
                self._db.execute("CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY, reply TEXT)")
                self._db.execute(f"PRAGMA user_version = {FORMAT}")
        except sqlite3.OperationalError as error:
            # The switch to WAL does not wait for another process that is making it too.
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            return False
        return True

    def get(self, key: bytes) -> Any:
        found = self._execute("SELECT reply FROM replies WHERE key = ?", key)
        return json.loads(found[0][0]) if found else None

    def put(self, key: bytes, value: Any) -> None:
        self._execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", key, json.dumps(value))

    def delete(self, key: bytes) -> None:
        self._execute("DELETE FROM replies WHERE key = ?", key)

    def count_replies(self) -> int:
        return int(self._execute(f"SELECT count(*) FROM replies WHERE {_FROM_A_MODEL}")[0][0])

    def clear_replies(self) -> None:
        self._execute(f"DELETE FROM replies WHERE {_FROM_A_MODEL}")
        self._execute("VACUUM")

    def close(self) -> None:
        self._db.close()

    def _execute(self, statement: str, *values: object) -> list[Any]:
        with self._reporting():
            return self._db.execute(statement, values).fetchall()

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                remedy = "Run `dpg cache --clear`" if self.path == cache_path() else "Move it away"
                raise Damaged(f"{self.path} is damaged ({error}). {remedy} to start a new one") from None
            remedy = "Check its permissions and the free space, or set DPG_CACHE_DIR to another folder"
            raise RunStopped(f"cannot store replies in {self.path}: {error}. {remedy}") from None


def open_marks() -> Store:
    """The marks that people gave. No call can bring them back, so they have a file of their own.

    Format 1 kept them among the replies. Any that are still there are moved.
    """
    marks, replies = Store(cache_path().with_name("marks.sqlite3")), cache_path()
    with contextlib.suppress(Damaged), contextlib.closing(Store(replies)) as old:
        for key, mark in old._execute(f"SELECT key, reply FROM replies WHERE NOT {_FROM_A_MODEL}"):
            marks.put(key, json.loads(mark))
            old.delete(key)
    return marks


def clear_cache() -> Path | None:
    """Delete the stored replies. A damaged file is set aside instead, and its new path is returned."""
    open_marks().close()
    try:
        with contextlib.closing(Store(cache_path())) as store:
            store.clear_replies()
    except Damaged:
        aside = cache_path().with_name(f"replies-{time.time_ns()}.damaged")
        for suffix in ("-wal", "-shm", ""):
            with contextlib.suppress(FileNotFoundError):
                Path(f"{cache_path()}{suffix}").rename(f"{aside}{suffix}")
        return aside
    return None
