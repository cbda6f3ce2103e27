"""Which rewrites the guard rejects, on BPO's data. It calls no model.

python -m tests.benchmarks.guard [tuning]

`tuning` reports on the data that the guard was written against, in place of the held-out data.
"""

import json
import random
import sys
from collections import Counter

from dpgcli.methods.guard.rewrite_checks import rejection_reason
from tests.benchmarks.harness import DATA


def show(title, reasons):
    given = Counter(filter(None, reasons))
    share = given.total() / len(reasons)
    print(f"{title}: {given.total()} of {len(reasons)} ({share:.1%}) {dict(given.most_common())}")


def main(tuning):
    rows = json.loads((DATA / "prompts" / ("bpo_val.json" if tuning else "bpo_test.json")).read_text())
    prompts = [row.get("prompt") or f"{row['instruction']}\n{row.get('context', '')}".strip() for row in rows]
    rewrites = [row["optimized_prompt"] for row in rows]
    order = random.Random(0).sample(range(len(rows)), len(rows))
    others = dict(zip(order, order[1:] + order[:1], strict=True))
    show("real rewrites rejected", list(map(rejection_reason, prompts, rewrites)))
    show(
        "shuffled rewrites rejected",
        [rejection_reason(prompts[n], rewrites[other]) for n, other in others.items()],
    )
    show("answers rejected", list(map(rejection_reason, prompts, (row["good_res"] for row in rows))))


if __name__ == "__main__":
    main(sys.argv[1:] == ["tuning"])
