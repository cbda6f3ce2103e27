"""Stored replies: the one mechanism for resuming."""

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
_FROM_A_MODEL = """reply LIKE '{"text": %'"""  # the rest are a person's marks, which no call can bring back


def cache_path() -> Path:
    from platformdirs import user_cache_path

    folder = os.environ.get("DPG_CACHE_DIR")
    return (Path(folder).expanduser() if folder else user_cache_path("dpg")) / "replies.sqlite3"


def key_of(**parts: Any) -> bytes:
    """Empty parts are left out, so that adding a kind of part keeps the stored keys valid."""
    given = {name: part for name, part in parts.items() if part or type(part) in (int, float)}
    return hashlib.sha256(json.dumps(given, sort_keys=True).encode()).digest()


class Cache:
    """JSON values in SQLite. Several processes can share it, and a killed one leaves it whole."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._reporting():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not path.exists():  # closing any handle on a database would drop this process's locks on it
                path.touch(mode=0o600)
            self._db = sqlite3.connect(path, timeout=_OPEN_SECONDS, isolation_level=None)
            deadline = time.monotonic() + _OPEN_SECONDS
            while not self._prepare(deadline):
                time.sleep(0.02)

    def _prepare(self, deadline: float) -> bool:
        try:
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise RunStopped(f"a newer dpg wrote {self._path}. Upgrade dpgcli, or set DPG_CACHE_DIR")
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
        with self._reporting():
            found = self._db.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()
        return json.loads(found[0]) if found else None

    def put(self, key: bytes, value: Any) -> None:
        with self._reporting():
            self._db.execute("INSERT OR IGNORE INTO replies VALUES (?, ?)", (key, json.dumps(value)))

    def delete(self, key: bytes) -> None:
        with self._reporting():
            self._db.execute("DELETE FROM replies WHERE key = ?", (key,))

    def count(self) -> int:
        with self._reporting():
            return int(self._db.execute(f"SELECT count(*) FROM replies WHERE {_FROM_A_MODEL}").fetchone()[0])

    def clear(self) -> None:
        with self._reporting():
            self._db.execute(f"DELETE FROM replies WHERE {_FROM_A_MODEL}")
            self._db.execute("VACUUM")

    def close(self) -> None:
        self._db.close()

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            remedy = "Free some space, or set DPG_CACHE_DIR to another folder"
            raise RunStopped(f"cannot store replies in {self._path}: {error}. {remedy}") from None
