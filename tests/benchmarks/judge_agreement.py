"""How often a judge agrees with people, beside two baselines that read nothing.

python -m tests.benchmarks.judge_agreement JUDGE [PAIRS_FROM_EACH_FILE]
"""

import json
import random
import sys

from dpgcli.report.statistics import win_interval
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
        "always the first file": ["a"] * len(pairs),
        "always the second file": ["b"] * len(pairs),
    }
    for name, chosen in picks.items():
        for subset in ("", "llmbar", "mt_bench"):
            given = [
                (pick, "ab"[int(p["label"]) - 1])
                for pick, p in zip(chosen, pairs, strict=True)
                if subset in p["set"]
            ]
            right, ties = (
                sum(pick == label for pick, label in given),
                sum(pick not in ("a", "b") for pick, _ in given),
            )
            low, high = win_interval(right, len(given) - right - ties, ties)
            rate = 100 * (right + ties / 2) / len(given)
            print(f"{name}, {subset or 'all'} ({len(given)}): {rate:.1f}% [{low:.1f}, {high:.1f}]")


if __name__ == "__main__":
    main(*sys.argv[1:])
