"""What the benchmarks share."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.command import BIN, rows_of

DATA = Path(os.environ.get("DPG_DATA", "DPG_DATA is not set"))
PEERS = Path(__file__).with_name("peers")
PEER_BIN = Path(os.environ.get("PEER_BIN", BIN))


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


class Timing(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    out: str

    def __str__(self):
        return f"{self.wall:.2f} s ({self.cpu:.2f} s of CPU, {self.megabytes:.0f} MB)"


def timed(*command, **env):
    with scratch() as folder, (folder / "out").open("w+") as out:
        env = os.environ | {"DPG_CACHE_DIR": str(folder), "LITELLM_LOCAL_MODEL_COST_MAP": "True"} | env
        env.setdefault("GOMP_SPINCOUNT", "2000")  # dpg sets this for itself, so its peers get it too
        # GNU time reports the command's own peak memory; a child of this process would inherit ours.
        measured = ["/usr/bin/time", "-f", "%U %S %M", "-o", folder / "time", *map(str, command)]
        started = time.monotonic()
        subprocess.run(measured, stdin=subprocess.DEVNULL, stdout=out, env=env, check=True)
        wall = time.monotonic() - started
        user, system, kilobytes = map(float, (folder / "time").read_text().split())
        out.seek(0)
        return Timing(wall, user + system, kilobytes / 1024, out.read())


def median(*command, **env):
    return sorted(timed(*command, **env) for _ in range(3))[1]


@contextlib.contextmanager
def served(delay, failing=0):
    command = [sys.executable, "-m", "tests.benchmarks.instant_server", str(delay), str(failing)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"http://127.0.0.1:{server.stdout.readline().strip()}/v1"
        finally:
            server.kill()


def installed(package):
    check = f"import importlib.metadata as m; m.version({package!r})"
    return not subprocess.run([PEER_BIN / "python", "-c", check], capture_output=True).returncode


def dolly(count):
    """Real prompts, spread over the data set, with their passages."""
    rows = rows_of((DATA / "prompts/dolly_train.jsonl").read_text())
    return rows[:: len(rows) // count][:count]
