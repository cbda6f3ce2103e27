"""Starting a run's workers, and ending them together."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from dpgcli.errors import InputError, RunStopped
from dpgcli.files.run_folder import RunFolder
from dpgcli.train.hostfile import hosts
from dpgcli.train.settings import SECRETS, TrainSettings

WORKER = "dpgcli.train.worker"


@contextlib.contextmanager
def claimed(folder: RunFolder) -> Iterator[None]:
    """Only one launcher at a time may write a run."""
    from filelock import FileLock, Timeout

    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.path / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another `dpg train` is running in {folder.path}") from None
    except OSError as error:
        raise InputError(f"cannot write {folder.path}: {error.strerror}") from None
    with lock:
        yield


def launch(folder: RunFolder, config: TrainSettings, ranks: int, poll: Callable[[], None]) -> None:
    """Run the workers to their end, calling `poll` meanwhile. Touching the stop file ends them early."""
    folder.stop_file.unlink(missing_ok=True)
    folder.error_file.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch, folder.log_file.open("ab") as log:
        # In sessions of their own, so that Ctrl-C reaches only the launcher.
        workers = [
            subprocess.Popen(
                command, env=env, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
            )
            for command, env in _commands(folder, config, ranks, Path(scratch))
        ]
        try:
            while None in (codes := [worker.poll() for worker in workers]) and not any(codes):
                poll()
                time.sleep(0.2)
            if folder.error_file.exists():  # the others are saving, and then leave by themselves
                with contextlib.suppress(subprocess.TimeoutExpired):
                    workers[0].wait(30)
        finally:
            for worker in workers:
                if worker.poll() is None:
                    os.killpg(worker.pid, signal.SIGTERM)
                worker.communicate()
            folder.stop_file.unlink(missing_ok=True)
    poll()
    if folder.error_file.exists():
        error = json.loads(folder.error_file.read_bytes())
        raise (InputError if error["input"] else RunStopped)(error["message"])
    if any(codes):
        last = folder.log_file.read_text(errors="replace").strip().rpartition("\n")[2][:300]
        cause = "was killed, perhaps for memory" if -signal.SIGKILL in codes else f"crashed: {last}"
        raise RunStopped(f"a worker {cause}. See {folder.log_file}")


def _commands(
    folder: RunFolder, config: TrainSettings, ranks: int, scratch: Path
) -> Iterator[tuple[list[str], dict[str, str]]]:
    env = os.environ | {"DPG_SECRETS": json.dumps({name: getattr(config, name) for name in SECRETS})}
    run = str(folder.path.resolve())
    if not config.hostfile or len(hosts(config.hostfile)) == 1:
        # torch's default rendezvous listens on every interface. A file, and the loopback, are enough here.
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        env |= {"DPG_RENDEZVOUS": (scratch / "rendezvous").as_uri()}
        env |= {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    if config.hostfile:
        launcher = [sys.executable, "-m", "deepspeed.launcher.runner", "--hostfile", config.hostfile]
        alone = ["--no_ssh_check", "--master_addr", "127.0.0.1"] if "DPG_RENDEZVOUS" in env else []
        yield [*launcher, *alone, "--module", WORKER, run], env
        return
    if ranks > 1:
        env.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // ranks)))
    for rank in map(str, range(ranks)):
        place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": str(ranks)} if config.on_deepspeed else {}
        yield [sys.executable, "-P", "-m", WORKER, run], {**env, **place, "DPG_LAUNCHED": "1"}
