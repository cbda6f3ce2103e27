"""Whole-process times of dpg beside its peers, on the same work in one run.

python -m tests.benchmarks.speed [latency|overhead|startup|scale|report|local]...

A peer that is not installed is left out: pip install dspy llm. PEER_BIN names the bin folder of another
environment that has them.
"""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.harness import DATA, scratch, write_rows
from tests.report.test_views import verdicts
from tests.support.command import BIN, rows_of

PEERS = Path(__file__).with_name("peers")
PEER_BIN = Path(os.environ.get("PEER_BIN", BIN))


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
def served(delay):
    command = [sys.executable, "-m", "tests.benchmarks.instant_server", str(delay)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"http://127.0.0.1:{server.stdout.readline().strip()}/v1"
        finally:
            server.kill()


def ask(folder, url, count):
    prompts = write_rows(
        folder / "prompts.jsonl", [f"Describe the history of topic {n}" for n in range(count)]
    )
    return BIN / "dpg", "ask", "-q", "-i", prompts, "--responder", f"m@{url}", "--concurrency", 64


def latency(folder):
    sides = [
        write_rows(folder / f"{s}.jsonl", [{"prompt": f"Q{n}", "response": s * 1500} for n in range(500)])
        for s in "ab"
    ]
    with served(0.2) as url:
        print("ask, 500 prompts at 200 ms (ideal 4.8 s):", median(*ask(folder, url, 500)))
        print(
            "judge, 500 pairs (ideal 1.6 s):",
            median(BIN / "dpg", "judge", "-q", *sides, "--judge", f"m@{url}", "--concurrency", 64),
        )


def overhead(folder):
    with served(0) as url:
        print("ask, 5,000 prompts:", timed(*ask(folder, url, 5000)))
        if not subprocess.run(
            [PEER_BIN / "python", "-c", "import importlib.metadata as m; m.version('dspy')"],
            capture_output=True,
        ).returncode:
            print(
                "DSPy, 5,000 prompts:",
                timed(PEER_BIN / "python", PEERS / "dspy_steps.py", url, folder / "prompts.jsonl"),
            )


def startup(folder):
    with served(0) as url:
        print(
            "ask, one prompt, three calls:",
            median(BIN / "dpg", "ask", "-q", "Describe tea", "--responder", f"m@{url}"),
        )
        print("dpg --help:", median(BIN / "dpg", "--help"))
        if (PEER_BIN / "llm").exists():
            (folder / "extra-openai-models.yaml").write_text(
                f"- model_id: m\n  model_name: m\n  api_base: {url}\n"
            )
            print(
                "llm, one call:",
                median(PEER_BIN / "llm", "-m", "m", "Describe tea", LLM_USER_PATH=str(folder)),
            )
            print("llm --help:", median(PEER_BIN / "llm", "--help", LLM_USER_PATH=str(folder)))


def scale(folder):
    with served(0) as url:
        for count in (10_000, 100_000):
            print(f"ask, {count:,} prompts:", timed(*ask(folder, url, count)))


def report(folder):
    rows = verdicts(100_000)
    for row in rows:  # answers of a real length
        for side in "ab":
            row[side]["response"] *= 75
    command = (
        BIN / "dpg",
        "report",
        write_rows(folder / "verdicts.jsonl", rows),
        "--html",
        folder / "page.html",
    )
    print(
        "report, 100,000 verdicts:",
        timed(*command),
        f"and a page of {(folder / 'page.html').stat().st_size / 1e6:.1f} MB",
    )


def local(folder):
    dolly = rows_of((DATA / "prompts/dolly_train.jsonl").read_text())[::64][:64]
    prompts = write_rows(
        folder / "prompts.jsonl", [f"{row['instruction']}\n\n{row['context']}".strip() for row in dolly]
    )
    for size in ("135M", "360M"):
        model = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
        ours = timed(
            BIN / "dpg",
            "ask",
            "-q",
            "-i",
            prompts,
            "--method",
            "original",
            "--responder",
            model,
            "--max-tokens",
            256,
        )
        print(
            f"{size}, dpg:",
            ours,
            sum(row["calls"][0]["output_tokens"] for row in rows_of(ours.out)),
            "tokens",
        )
        for batch in (16, 32):
            theirs = timed(sys.executable, PEERS / "padded_generate.py", model, prompts, batch, 256)
            print(f"{size}, generate in batches of {batch}:", theirs, theirs.out.strip(), "tokens")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    benchmarks = {one.__name__: one for one in (latency, overhead, startup, scale, report, local)}
    for name in sys.argv[1:] or benchmarks:
        with scratch() as scratch_folder:
            benchmarks[name](scratch_folder)
