"""How often a judge agrees with people, beside picking the longer answer.

python -m tests.benchmarks.judge_agreement JUDGE [PAIRS_FROM_EACH_FILE]
"""

import json
import random
import sys

from dpgcli.report.statistics import mean_interval
from tests.benchmarks.harness import DATA, dpg, scratch, write_rows


def main(judge, each=60):
    pairs = []
    for name in ("llmbar_natural", "mt_bench_human"):
        rows = json.loads((DATA / "human-labelled" / f"{name}.json").read_text())
        pairs += [
            {**row, "id": f"{name}-{n}", "set": name}
            for n, row in enumerate(random.Random(0).sample(rows, int(each)))
        ]
    with scratch() as folder:
        sides = [
            [{"id": p["id"], "prompt": p["input"], "response": p[f"output_{n}"]} for p in pairs]
            for n in (1, 2)
        ]
        verdicts = dpg(
            "judge",
            write_rows(folder / "a.jsonl", sides[0]),
            write_rows(folder / "b.jsonl", sides[1]),
            "--judge",
            judge,
        )
    lengths = [len(p["output_1"]) - len(p["output_2"]) for p in pairs]
    picks = {
        judge: [row.get("winner") for row in verdicts],
        "the longer answer": ["a" if gap > 0 else "b" if gap else "tie" for gap in lengths],
    }
    subsets = {
        "all": lambda pair: True,
        "LLMBar": lambda pair: pair["set"] == "llmbar_natural",
        "MT-bench": lambda pair: pair["set"] == "mt_bench_human",
        "the shorter answer won": lambda pair: (
            (len(pair["output_1"]) < len(pair["output_2"])) == (int(pair["label"]) == 1)
        ),
    }
    credits = {
        name: [
            (pick == "ab"[int(p["label"]) - 1]) if pick in ("a", "b") else 0.5
            for pick, p in zip(chosen, pairs, strict=True)
        ]
        for name, chosen in picks.items()
    }
    for name, credit in credits.items():
        for subset, holds in subsets.items():
            given = [100 * one for one, pair in zip(credit, pairs, strict=True) if holds(pair)]
            print(
                f"{name}, {subset} ({len(given)}): "
                + "{:.1f}% ({:.1f} to {:.1f})".format(*mean_interval(given))
            )
    gains = [100 * (ours - theirs) for ours, theirs in zip(*credits.values(), strict=True)]
    print("over the longer answer: {:+.1f} points ({:+.1f} to {:+.1f})".format(*mean_interval(gains)))


if __name__ == "__main__":
    main(*sys.argv[1:])
