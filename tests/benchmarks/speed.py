"""Whole-process times of dpg beside its peers, on the same work in one run.

python -m tests.benchmarks.speed [latency|overhead|startup|scale|local|training]...

A peer that is not installed is left out: pip install dspy llm trl. PEER_BIN names the bin folder of another
environment that has the first two.
"""

import sys

from tests.benchmarks.harness import (
    PEER_BIN,
    PEERS,
    dolly,
    installed,
    median,
    scratch,
    served,
    timed,
    write_rows,
)
from tests.benchmarks.training import on_dolly
from tests.support.command import BIN, rows_of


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
        if installed("dspy"):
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


def local(folder):
    prompts = write_rows(
        folder / "prompts.jsonl", [f"{row['instruction']}\n\n{row['context']}".strip() for row in dolly(64)]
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
        for batch in (16, 32, 64):  # dpg has all 64 under way at once
            theirs = timed(sys.executable, PEERS / "padded_generate.py", model, prompts, batch, 256)
            print(f"{size}, generate in batches of {batch}:", theirs, theirs.out.strip(), "tokens")


def training(folder):
    on_dolly(folder)


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    benchmarks = {one.__name__: one for one in (latency, overhead, startup, scale, local, training)}
    for name in sys.argv[1:] or benchmarks:
        with scratch() as scratch_folder:
            benchmarks[name](scratch_folder)
