"""`dpg train` beside TRL's RLOOTrainer: two rewrites a prompt, answered by the frozen base and scored."""

import json
import sys
from importlib.util import find_spec
from statistics import mean

from transformers import AutoTokenizer

from dpgcli.methods.rewriter import STYLES
from dpgcli.models.local.chat import Chat
from dpgcli.records import Prompt
from tests.benchmarks.harness import PEERS, timed, write_rows
from tests.support.command import BIN, rows_of


def show(name, timing, seconds, batch):
    rate = batch / mean(seconds[1:])
    print(f"{name}: {timing}; after the first step, {rate:.2f} prompts a second", flush=True)


def beside_trl(folder, policy, reward, prompts, batch, steps, rewrite_tokens, answer_tokens, options=()):
    """dpg's guard is off, since it would spare dpg the answers to unusable rewrites."""
    settings = {
        "policy": policy,
        "reward": reward,
        "data": str(write_rows(folder / "prompts.jsonl", prompts)),
        "guard": False,
        "samples": 1,
        "held_out": 0,
        "batch_size": batch,
        "steps": steps,
        "max_rewrite_tokens": rewrite_tokens,
        "max_tokens": answer_tokens,
    }
    (folder / "run.toml").write_text(
        "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    )
    ours = timed(BIN / "dpg", "train", "--config", folder / "run.toml", "-o", folder / "run", *options)
    metrics = rows_of((folder / "run/metrics.jsonl").read_text())
    show("dpg train", ours, [row["seconds"] for row in metrics if row["kind"] == "train"], batch)
    if not find_spec("trl"):
        return
    chat, style = Chat(AutoTokenizer.from_pretrained(policy)), STYLES["dpg"]
    rows = [
        {"prompt": chat.render(style.request(Prompt("", prompt)).messages) + style.start, "original": prompt}
        for prompt in prompts
    ]
    work = {"batch": batch, "steps": steps, "rewrite_tokens": rewrite_tokens, "answer_tokens": answer_tokens}
    theirs = {"policy": policy, "reward": reward, "rows": rows, "folder": str(folder / "trl"), **work}
    (folder / "trl.json").write_text(json.dumps(theirs | {"micro_batch": min(16, batch)}))
    timing = timed(sys.executable, PEERS / "trl_rloo.py", folder / "trl.json")
    show("TRL", timing, json.loads(timing.out.strip().rpartition("\n")[2]), batch)
