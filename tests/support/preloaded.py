"""Runs the command in a fork of a process that has its libraries loaded already.

Importing them takes from one second (openai) to ten (torch), which would be most of the suite's time. The
command still gets a process, a folder, an environment and standard streams of its own.
"""

import atexit
import json
import os
import signal
import subprocess
import sys
import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path

REMOTE = ["dpgcli.cli.app", "dpgcli.cli.ui.run_view", "dpgcli.models.remote.model", "dpgcli.report.html"]
LOCAL = [
    "dpgcli.models.local.model",
    "dpgcli.engine.cpu.runner",
    "transformers.models.llama.modeling_llama",
    "peft",
]
TIMEOUT = 150


def run(args, folder, env, stdin):
    """The command's exit code, standard output and standard error."""
    is_local = args[0] == "train" or any(
        Path(folder, arg[:200], "config.json").exists() for arg in args if "\0" not in arg
    )
    parent = _parent(
        is_local,
        json.dumps({name: env[name] for name in env if name.startswith(("PYTHON", "HF_", "OMP_", "HOME"))}),
    )
    with tempfile.TemporaryDirectory() as scratch:
        streams = [Path(scratch, name) for name in ("in", "out", "err")]
        streams[0].write_bytes(stdin)
        print(json.dumps([args, str(folder), env, list(map(str, streams))]), file=parent.stdin, flush=True)
        return int(parent.stdout.readline()), streams[1].read_bytes(), streams[2].read_bytes()


@cache
def _parent(is_local, env):
    command = [sys.executable, "-P", __file__, *(REMOTE + LOCAL if is_local else REMOTE)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=json.loads(env), **pipes)


def _serve(modules):
    for module in modules:
        import_module(module)
    if modules == REMOTE:
        import_module("dpgcli.models.remote.litellm_transport")._import_litellm()
    while line := sys.stdin.readline():
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        else:
            _be_the_command(*json.loads(line))


def _be_the_command(args, folder, env, streams):
    signal.alarm(TIMEOUT)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT if number else os.O_RDONLY), number)
    if (given := Path(streams[0])).stat().st_size:  # as from a pipe, which cannot be read twice
        os.dup2((feeder := subprocess.Popen(["/bin/cat", given], stdout=subprocess.PIPE)).stdout.fileno(), 0)
        feeder.stdout.close()
    sys.argv, code = ["dpg", *args], 1
    try:
        import_module("dpgcli.cli.app").main()
    except SystemExit as exit:
        code = exit.code or 0
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


if __name__ == "__main__":
    _serve(sys.argv[1:])
