"""The paper's Figure 2 at small scale: the original prompt, and untrained, SFT and ReMax policies.

python -m tests.benchmarks.learning FOLDER [SEED...]

Run it from the repository's root. It picks up where it stopped.
"""

import random
import subprocess
import sys
from difflib import SequenceMatcher
from pathlib import Path
from statistics import mean

from dpgcli.report.statistics import mean_interval
from examples.coverage_reward import reward
from tests.benchmarks.harness import DATA, dpg, write_rows
from tests.support.command import BIN, rows_of

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEST_PROMPTS = 640


def train(run, *options):
    how = ["--resume"] if (run / "run.json").exists() else ["--config", "examples/small.toml", *options]
    subprocess.run([BIN / "dpg", "train", "-o", run, *map(str, how)], check=True)
    return run


def answers(test, method, policy=BASE):
    rows = dpg(
        "ask", "-i", test, "--method", method, "--responder", BASE, "--policy", policy, "--max-tokens", 128
    )
    return rows, reward([row["prompt"] for row in rows], [row.get("response", "") for row in rows])


def gain(ours, theirs):
    return "{:+.2f} [{:+.2f}, {:+.2f}]".format(
        *mean_interval([a - b for a, b in zip(ours, theirs, strict=True)])
    )


def is_copy(row):
    return SequenceMatcher(None, row["prompt"].lower(), row.get("derived_prompt", "").lower()).ratio() > 0.9


def main(folder, seeds):
    folder.mkdir(exist_ok=True)
    dolly = rows_of((DATA / "prompts/dolly_train.jsonl").read_text())
    prompts = sorted(
        {row["instruction"].strip() for row in dolly if not row["context"] and len(row["instruction"]) < 200}
    )
    random.Random(0).shuffle(prompts)
    test = write_rows(folder / "test.jsonl", prompts[-TEST_PROMPTS:])
    data = write_rows(folder / "train.jsonl", prompts[:-TEST_PROMPTS])
    policies = {f"ReMax, seed {seed}": (f"remax-{seed}", "--data", data, "--seed", seed) for seed in seeds}
    policies["SFT"] = "sft", "--objective", "sft", "--data", DATA / "prompts/bpo_val.json", "--steps", 30
    _, original = answers(test, "original")
    print(f"original prompt: {mean(original):.2f}", flush=True)
    untrained = None
    for name, how in {"untrained": None, **policies}.items():
        rows, scores = answers(test, "derived", train(folder / how[0], *how[1:]) if how else BASE)
        write_rows(folder / f"{name}.jsonl", rows)
        untrained = untrained or scores
        print(
            f"{name}: {mean(scores):.2f}; over the original {gain(scores, original)}; "
            f"over untrained {gain(scores, untrained)}; copies {mean(map(is_copy, rows)):.0%}; "
            f"answered plainly {mean('fallback' in row for row in rows):.0%}",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or [0, 1])
