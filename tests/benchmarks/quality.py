"""Whether the methods give better answers than the plain prompt, on prompts that they were not chosen on.

python -m tests.benchmarks.quality open MODEL FOLDER [METHOD] [COUNT]
python -m tests.benchmarks.quality turns MODEL FOLDER [COUNT]
python -m tests.benchmarks.quality gsm8k|ifeval|kinds MODEL

`open` and `turns` write blind pairs, in both orders, to a sheet in FOLDER. Have it marked and run the
command again for the result. Replies are stored, so that costs nothing. `ifeval` needs lm-eval's checker
(pip install "lm-eval[ifeval]"), and the path of IFEval's whole input_data.jsonl in $IFEVAL.
"""

import random
import sys
from collections import Counter
from pathlib import Path
from statistics import mean

from dpgcli import Client, summarize
from dpgcli.methods.extraction import EXACT_KINDS
from dpgcli.report.statistics import mean_interval
from dpgcli.text import final_answer
from tests.benchmarks import controls, prompt_sets  # noqa: F401 (it adds its method)
from tests.benchmarks.harness import DATA, half, write_rows
from tests.support.command import rows_of


def generated(rows):
    return mean(sum(call["output_tokens"] for call in row["calls"]) for row in rows)


def describe(name, rows, plain):
    changed = sum(
        row.get("response") != other.get("response") for row, other in zip(rows, plain, strict=True)
    )
    fallbacks = dict(Counter(row["fallback"] for row in rows if "fallback" in row))
    tokens = f"{generated(rows):.0f} tokens a prompt, {generated(rows) / generated(plain):.2f} times plain"
    print(f"{name}: {tokens}; {changed} of {len(rows)} answers differ; fallbacks {fallbacks}", flush=True)


def judged_blind(dpg, prompts, method, stem):
    plain, ours = (dpg.ask(prompts, name) for name in ("original", method))
    describe(method, ours, plain)
    verdicts = dpg.judge(ours, plain, f"sheet:{stem}.csv", both_orders=True)
    write_rows(Path(f"{stem}.jsonl"), verdicts)
    if not verdicts or verdicts[0].get("unjudged"):
        return
    (result,) = summarize(verdicts)["comparisons"]
    print(result["conclusion"])
    names = "a_wins", "ties", "b_wins", "length_ratio", "length_adjusted_win_rate", "length_adjusted_interval"
    print({name: result[name] for name in (*names, "order_agreement")})


def open_ended(dpg, folder, method="dpg", count=150):
    judged_blind(dpg, prompt_sets.open_prompts()[: int(count)], method, Path(folder, method))


def turns(dpg, folder, count=40):
    """MT-bench's second turns. Both sides follow the same first answer, which Phi-3 gave."""
    rows = half("mt_bench")[: int(count)]
    logged = rows_of((DATA / "answers/fastchat_phi-3.jsonl").read_text())
    first = {row["question_id"]: row["choices"][0]["turns"][0] for row in logged}
    roles = "user", "assistant", "user"
    prompts = [
        {"messages": [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]}
        for row in rows
        for texts in [(row["turns"][0], first[row["question_id"]], row["turns"][1])]
    ]
    judged_blind(dpg, prompts, "dpg", Path(folder, "turns"))


def accuracy(dpg, rows, methods, is_right, unchanged=0, **options):
    """Each method's share of right answers, and its paired difference from the plain prompt's.

    The difference also counts `unchanged` further prompts, on which the answers are known to be the same.
    """

    def marks(answers):
        return [is_right(row, one.get("response", "")) for row, one in zip(rows, answers, strict=True)]

    plain = dpg.ask(rows, "original", **options)
    print(f"original: {mean(marks(plain)):.1%} of {len(rows)}", flush=True)
    for method in methods:
        answers = dpg.ask(rows, method, **options)
        describe(method, answers, plain)
        gains = [100 * (ours - theirs) for ours, theirs in zip(marks(answers), marks(plain), strict=True)]
        gain = "{:+.1f} points ({:+.1f} to {:+.1f})".format(*mean_interval(gains + [0] * unchanged))
        print(f"{method}: {mean(marks(answers)):.1%}, {gain}", flush=True)


def gsm8k(dpg):
    def is_right(row, text):
        return final_answer(text) == final_answer(row["answer"].rpartition("####")[2])

    accuracy(dpg, half("gsm8k"), ["vote", "self-consistency"], is_right, max_tokens=400, seed=0)


def ifeval(dpg):
    from langdetect import DetectorFactory
    from lm_eval.tasks.ifeval.utils import process_results

    def obeys(row, text):
        # Unseeded, the checker marks a few answers differently each time.
        DetectorFactory.seed = 0
        random.seed(0)
        return process_results(row, [text])["prompt_level_strict_acc"]

    # A prompt that the policy takes for exact gets the plain answer, so only the others need answering.
    rows = prompt_sets.ifeval()
    reasons = [row.get("fallback") for row in dpg.derive(rows, max_tokens=512)]
    treated = [row for row, reason in zip(rows, reasons, strict=True) if reason not in EXACT_KINDS]
    accuracy(dpg, treated, ["dpg"], obeys, unchanged=len(rows) - len(treated), max_tokens=512)


def kinds(dpg):
    """How often the policy takes an open prompt for an exact one, and the reverse."""
    prompts = prompt_sets.open_and_exact()
    reasons = [row.get("fallback") for row in dpg.derive(prompts)]
    for kind in ("open", *EXACT_KINDS):
        given = [reason for row, reason in zip(prompts, reasons, strict=True) if row["kind"] == kind]
        skipped = sum(reason in EXACT_KINDS for reason in given)
        print(f"{kind}: {skipped} of {len(given)} taken for exact {dict(Counter(filter(None, given)))}")


if __name__ == "__main__":
    benchmarks = {"open": open_ended, "turns": turns, "gsm8k": gsm8k, "ifeval": ifeval, "kinds": kinds}
    with Client(sys.argv[2]) as client:
        benchmarks[sys.argv[1]](client, *sys.argv[3:])
