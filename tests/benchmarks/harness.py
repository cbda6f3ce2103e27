"""What the benchmarks share."""

import contextlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests.support.command import BIN, rows_of

DATA = Path(os.environ.get("DPG_DATA", "DPG_DATA is not set"))


def dpg(*args):
    """The rows that the real command prints. Failed rows (exit 1) are among them."""
    done = subprocess.run([BIN / "dpg", *map(str, args)], stdout=subprocess.PIPE, text=True)
    if done.returncode > 1:
        raise SystemExit(done.returncode)
    return rows_of(done.stdout)


def write_rows(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def half(name, tuning=False):
    """A data set's even rows, which the guard was written against, or its odd rows, which it was not."""
    return rows_of((DATA / "prompts" / f"{name}.jsonl").read_text())[0 if tuning else 1 :: 2]
