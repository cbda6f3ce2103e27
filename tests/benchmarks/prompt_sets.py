"""The public prompts on which the methods are measured.

A hash of its id orders the prompts, and makes each odd or even. The methods were chosen on the first even
ones, and tuned after a first round on the first odd ones. The figures come from prompts that neither used.
"""

import hashlib
import json
from pathlib import Path

from tests.benchmarks.harness import DATA
from tests.support.command import rows_of

LONGEST = 1500  # characters
# How many open prompts of each source the first round took, and how many each figure takes.
FIRST_ROUND = {"oasst, not English": 35, "oasst": 25, "arena": 35, "self-instruct": 40, "dolly": 15}
OPEN = {"oasst, not English": 40, "oasst": 28, "arena": 34, "self-instruct": 33, "dolly": 15}
KINDS = {"oasst, not English": 40, "oasst": 15, "arena": 20, "self-instruct": 15, "dolly": 10}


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


def _open_prompts_after(*earlier, counts):
    """The next `counts` open prompts of each source. Any first part of the list is a random sample of it."""
    rows, chosen = [row for row in labelled() if row["kind"] == "open"], []
    for source, count in counts.items():
        used = sum(taken[source] for taken in earlier)
        chosen += [row for row in rows if row["category"] == source][used : used + count]
    return sorted(chosen, key=lambda row: row["id"][::-1])


def open_prompts():
    return _open_prompts_after(FIRST_ROUND, counts=OPEN)


def open_and_exact():
    """100 open prompts, and 100 that are maths, code or strict about their form.

    The biases for telling them apart were set on `open_prompts` and the first 100 exact ones.
    """
    exact = [row for row in labelled() if row["kind"] != "open"]
    return _open_prompts_after(FIRST_ROUND, OPEN, counts=KINDS) + exact[100:200]
