"""Training a support bot to keep written rules that it is never shown, by each objective.

python -m tests.benchmarks.support_bot FOLDER instruction|remax [SEED...] [-- OPTIONS OF dpg train]

Run it from the repository's root. It picks up where it stopped. With one seed, both objectives are tested on
the same prompts. Each run has its own reply cache, so that its calls and its time are its own.
"""

import os
import subprocess
import sys
from pathlib import Path

from dpgcli.files.run_folder import RunFolder
from dpgcli.report.statistics import mean_interval
from examples.support_messages import messages
from examples.support_rules import reward
from tests.benchmarks.harness import write_rows
from tests.support.command import BIN


def train(run, objective, seed, data, options):
    config = f"examples/support_{objective}.toml"
    how = ["--resume"] if run.started else ["--config", config, "--data", data, "--seed", seed]
    env = os.environ | {"DPG_CACHE_DIR": f"{run.path}-cache"}
    subprocess.run([BIN / "dpg", "train", "-o", run.path, *map(str, how), *options], check=True, env=env)


def scores(verdict):
    """Both answers' rewards. A verdict on identical answers holds none, so they are computed again."""
    responses = [verdict[side].get("response", "") for side in "ab"]
    return [score for score, _ in reward([verdict["prompt"]] * 2, responses, [verdict["meta"]] * 2)]


def show(run):
    print(run.path.name)
    verdicts = run.logged("verdicts")
    for rival in dict.fromkeys(row["b"]["label"] for row in verdicts):
        pairs = [scores(row) for row in verdicts if row["b"]["label"] == rival]
        ours, theirs = (sum(side) / len(side) for side in zip(*pairs, strict=True))
        gain = "{:+.3f} ({:+.3f} to {:+.3f})".format(*mean_interval([a - b for a, b in pairs]))
        print(f"  trained {ours:.3f}, {rival} {theirs:.3f}: {gain} on {len(pairs)} prompts")
    rollouts = sum(row.get("rollouts", 0) for row in run.logged("metrics"))
    print(f"  training: {rollouts:,} rollouts")
    for stage in ("training", "test"):
        rows = [row for row in run.logged("usage") if row["stage"] == stage]
        calls, seconds = (sum(row[name] for row in rows) for name in ("calls", "seconds"))
        print(f"  {stage}: {calls:,} calls, {seconds:,.0f} s", flush=True)


def main(arguments):
    split = arguments.index("--") if "--" in arguments else len(arguments)
    (folder, objective, *seeds), options = arguments[:split], arguments[split + 1 :]
    Path(folder).mkdir(exist_ok=True)
    data = write_rows(Path(folder, "messages.jsonl"), messages())
    for seed in seeds or [0, 1]:
        run = RunFolder(Path(folder, f"{objective}-{seed}"))
        train(run, objective, seed, data, options)
        show(run)


if __name__ == "__main__":
    main(sys.argv[1:])
