"""The public prompts on which the methods are measured.

A hash of its id orders the prompts, and makes each odd or even. The methods were chosen on the first even
ones, and tuned on the first odd ones. The figures come from prompts that neither used.
"""

import hashlib
import json
import os
from pathlib import Path

from tests.benchmarks.harness import DATA
from tests.support.command import rows_of

LONGEST = 1500  # characters
# How many open prompts of each source the tuning took, and how many the figures take.
TUNING = {"oasst, not English": 75, "oasst": 53, "arena": 69, "self-instruct": 73, "dolly": 30}
OPEN = {"oasst, not English": 55, "oasst": 22, "arena": 34, "self-instruct": 22, "dolly": 17}
EXACT_TUNING = 400


def read(name):
    text = (DATA / "prompts" / name).read_text()
    return rows_of(text) if name.endswith(".jsonl") else json.loads(text)


def _all_prompts():
    for row in read("oasst_first_turn.jsonl"):
        yield row["id"], row["prompt"], "oasst" if row["category"] == "en" else "oasst, not English"
    for row in read("arena_hard.jsonl"):
        yield row["uid"], row["prompt"], "arena"
    for row in read("dolly_eval.json"):
        if not row["context"]:
            yield f"dolly-{row['idx']}", row["instruction"], "dolly"
    for row in read("self_instruct_eval.json"):
        yield row["id"], "\n\n".join(filter(None, [row["instruction"], row["context"]])), "self-instruct"


def labelled():
    """The prompts whose kind is clear: the odd ones in order, and then the even ones from the last."""
    kinds = json.loads(Path(__file__).with_name("prompt_kinds.json").read_text())
    kind_of = {start: kind for kind in ("open", "maths", "code", "format") for start in kinds[kind].split()}
    hashed = sorted((hashlib.sha256(str(one[0]).encode()).hexdigest(), *one) for one in _all_prompts())
    odd, even = ([one for one in hashed if int(one[0][-1], 16) % 2 == rest] for rest in (1, 0))
    return [
        {"id": digest[:8], "prompt": prompt, "category": source, "kind": kind_of[digest[:8]]}
        for digest, _, prompt, source in odd + even[::-1]
        if len(prompt) <= LONGEST and digest[:8] in kind_of
    ]


def open_prompts():
    """The 150 open prompts of the test set, shuffled so that any first part is a random sample."""
    rows, chosen = [row for row in labelled() if row["kind"] == "open"], []
    for source, count in OPEN.items():
        chosen += [row for row in rows if row["category"] == source][TUNING[source] :][:count]
    return sorted(chosen, key=lambda row: row["id"][::-1])


def open_and_exact():
    """The prompts that are maths, code or strict about their form, with open ones to make up 200."""
    exact = [row for row in labelled() if row["kind"] != "open"][EXACT_TUNING:]
    return open_prompts()[: 200 - len(exact)] + exact


def ifeval():
    """The first 150 of IFEval's prompts that are not in the subset on which the policy was tuned."""
    tuned = {row["key"] for row in read("ifeval.jsonl")}
    return [row for row in rows_of(Path(os.environ["IFEVAL"]).read_text()) if row["key"] not in tuned][:150]
