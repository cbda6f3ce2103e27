"""Running the real `dpg` command in a folder and an environment of its own."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pexpect
import pyte

from tests.support import preloaded

BIN = Path(sys.executable).parent
_KEPT = ("HOME", "TMPDIR", "LANG", "HF_", "SSL_", "REQUESTS_CA", "CURL_CA")
_OFFLINE = Path(__file__).with_name("loopback_only")


def rows_of(text):
    return [json.loads(line) for line in text.split("\n") if line]


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return rows_of(self.out)

    @property
    def row(self):
        (row,) = self.rows
        return row


def _checked(status, out, err, expected):
    result = Result(status, out.decode(), err.decode())
    assert "Traceback" not in result.err, result.err
    assert expected is None or result.code == expected, result.err
    return result


def _read_at_import(env):
    """A command that changes these needs an interpreter of its own."""
    return {name: value for name, value in env.items() if name.startswith(("PYTHON", "HF_"))}


class Dpg:
    def __init__(self, folder):
        self.folder = folder
        self.env = {
            **{name: value for name, value in os.environ.items() if name.startswith(_KEPT)},
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "DPG_CACHE_DIR": str(folder / "cache"),
            "HF_HUB_OFFLINE": "1",
            "OMP_NUM_THREADS": "1",
            "PYTHONPATH": os.pathsep.join(filter(None, [str(_OFFLINE), os.environ.get("PYTHONPATH")])),
        }
        self._at_import = _read_at_import(self.env)

    def __call__(self, *args, stdin="", code=0, **env):
        if _read_at_import(self.env | env) != self._at_import:
            return self._run([BIN / "dpg", *map(str, args)], stdin, code, env)
        given = stdin.encode() if isinstance(stdin, str) else stdin
        return _checked(*preloaded.run(list(map(str, args)), self.folder, self.env | env, given), code)

    def shell(self, line, code=0, **env):
        return self._run(["bash", "-e", "-o", "pipefail", "-c", line], "", code, env)

    def _run(self, command, stdin, code, env):
        given = stdin.encode() if isinstance(stdin, str) else stdin
        options = {"cwd": self.folder, "env": self.env | env, "capture_output": True, "timeout": 150}
        done = subprocess.run(command, input=given, **options)
        return _checked(done.returncode, done.stdout, done.stderr, code)

    def start(self, *args, stdin=subprocess.DEVNULL):
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([BIN / "dpg", *map(str, args)], cwd=self.folder, env=self.env, **pipes)

    def terminal(self, *args, columns=100):
        return Terminal(self, args, columns)

    def write(self, name, content):
        """A file of text or bytes, or of a list's items as JSONL."""
        if isinstance(content, list):
            content = "".join(f"{json.dumps(row)}\n" for row in content)
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def read(self, name):
        return rows_of((self.folder / name).read_text())

    def prompts(self, count, name="prompts.jsonl"):
        return self.write(name, [{"id": n, "prompt": f"Describe topic {n}"} for n in range(count)])


class Terminal:
    """The command on a pseudo-terminal, with what a person would see on it."""

    def __init__(self, dpg, args, columns):
        self.raw = ""
        self._screen = pyte.Screen(columns, 50)
        self._stream = pyte.Stream(self._screen)
        env = dpg.env | {"TERM": "xterm-256color"}
        options = {"cwd": dpg.folder, "env": env, "dimensions": (50, columns), "encoding": "utf-8"}
        self.process = pexpect.spawn(str(BIN / "dpg"), list(map(str, args)), **options)

    @property
    def screen(self):
        return "\n".join(line.rstrip() for line in self._screen.display)

    def _read(self):
        text = self.process.read_nonblocking(65536, timeout=60)
        self.raw += text
        self._stream.feed(text)

    def wait_for(self, text):
        while text not in self.screen:
            self._read()

    def press(self, key, then=""):
        self.process.send(key)
        self.wait_for(then)

    def finish(self):
        try:
            while True:
                self._read()
        except pexpect.EOF:
            self.process.close()
        return self.process.exitstatus
