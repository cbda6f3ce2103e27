"""Whether the method hurts where a program checks the answers, and what a cheaper example costs in quality.

python -m tests.benchmarks.quality gsm8k|vicuna|economy
python -m tests.benchmarks.quality ifeval FILE

FILE is IFEval's whole input_data.jsonl. The guard was written against the rows of it that DPG_DATA has, so
those are left out. It needs the checker of lm-eval: pip install "lm-eval[ifeval]"
"""

import random
import re
import sys
from collections import Counter
from pathlib import Path
from statistics import mean

from dpgcli.guard.examples import example_fault

from dpgcli import summarize
from dpgcli.report.statistics import win_interval
from tests.benchmarks.harness import DATA, dpg, half, scratch, write_rows
from tests.support.command import rows_of

SMALL, LARGE = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("360M", "1.7B"))
REWARD = "reward:cross-encoder/ms-marco-MiniLM-L6-v2"
VICUNA = DATA / "prompts/vicuna_eval.jsonl"
SETTINGS = {"original": ["--method", "original"], "--no-guard": ["--no-guard"], "default": []}


def accuracy(rows, model, max_tokens, is_right):
    """Each setting's share of right answers, and its paired difference from the original prompt's."""
    baseline = None
    with scratch() as folder:
        prompts = write_rows(folder / "prompts.jsonl", rows)
        for name, options in SETTINGS.items():
            answers = dpg("ask", "-i", prompts, "--responder", model, "--max-tokens", max_tokens, *options)
            right = [
                is_right(row, answer.get("response", "")) for row, answer in zip(rows, answers, strict=True)
            ]
            baseline = baseline or right
            gaps = Counter(ours - theirs for ours, theirs in zip(right, baseline, strict=True))
            low, high = (2 * edge - 100 for edge in win_interval(gaps[1], gaps[-1], gaps[0]))
            examples = mean("derived_response" in answer and "fallback" not in answer for answer in answers)
            points = 100 * (mean(right) - mean(baseline))
            print(
                f"{name}: {mean(right):.1%} of {len(rows)}; {points:+.1f} points "
                f"[{low:+.1f}, {high:+.1f}]; an example in {examples:.0%}",
                flush=True,
            )


def ifeval(file):
    from langdetect import DetectorFactory
    from lm_eval.tasks.ifeval.utils import process_results

    def obeys(row, text):
        # Unseeded, the checker marks a few answers differently each time.
        DetectorFactory.seed = 0
        random.seed(0)
        return process_results(row, [text])["prompt_level_strict_acc"]

    seen = {row["key"] for row in rows_of((DATA / "prompts/ifeval.jsonl").read_text())}
    rows = [row for row in rows_of(Path(file).read_text()) if row["key"] not in seen]
    accuracy(rows, SMALL, 512, obeys)


def gsm8k():
    def last_number(text):
        numbers = re.findall(r"-?\d+(?:\.\d+)?", text.replace(",", ""))
        return float(numbers[-1]) if numbers else None

    accuracy(
        half("gsm8k")[:60], LARGE, 320, lambda row, text: last_number(text) == last_number(row["answer"])
    )


def vicuna():
    """The guard's three checks need only the first two calls, which are those of `--method derived`."""
    rows = [row for row in rows_of(VICUNA.read_text()) if row["category"] not in ("math", "coding")]
    with scratch() as folder:
        prompts = write_rows(folder / "prompts.jsonl", rows)
        rows = dpg("ask", "-i", prompts, "--method", "derived", "--responder", LARGE)
    faults = (row.get("fallback") or example_fault(row["response"], "cut_off" in row) for row in rows)
    reasons = Counter(filter(None, faults))
    print(f"an example for {len(rows) - reasons.total()} of {len(rows)}; not for {dict(reasons)}")


def economy():
    settings = {
        "paper": ["--no-guard"],
        "default": [],
        "economical": ["--example-tokens", 48, "--max-tokens", 384],
    }
    with scratch() as folder:
        for name, options in settings.items():
            rows = dpg("ask", "-i", VICUNA, "--responder", SMALL, *options)
            (spent,) = summarize(rows)["methods"]
            print(f"{name}: {spent['mean_output_tokens']:.0f} tokens a prompt, {spent['cut_off']} cut off")
            write_rows(folder / f"{name}.jsonl", rows)
        for other in ("paper", "default"):
            verdicts = dpg("judge", folder / "economical.jsonl", folder / f"{other}.jsonl", "--judge", REWARD)
            gain = summarize(verdicts)["comparisons"][0]["reward_gain"]
            print(f"economical less {other}: reward " + "{:+.2f} [{:+.2f}, {:+.2f}]".format(*gain))


if __name__ == "__main__":
    {"ifeval": ifeval, "gsm8k": gsm8k, "vicuna": vicuna, "economy": economy}[sys.argv[1]](*sys.argv[2:])
