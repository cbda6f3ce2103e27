"""`dpg train`"""

from dataclasses import dataclass

from dpgcli.cli.parsing import Options, command
from dpgcli.options import option
from dpgcli.train.settings import TrainSettings


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The run"""

    output: str = option("dpg-run", "The run's folder.", "DIR", short="-o")
    config: str | None = option(None, "Settings in a TOML file. Options override them.", "FILE")
    resume: bool = option(False, "Go on with the run in the folder, from where it stopped.")


@command(
    TrainSettings,
    main=(
        *("objective", "policy", "data", "responder", "reward", "criteria", "proposer"),
        *("output", "resume", "dry_run", "max_cost"),
    ),
    without=("answer_field", "all_turns"),
    help={"policy": ("MODEL", "The model that is trained to rewrite, or an earlier run to start from.")},
)
def train(own: RunOptions, options: Options) -> None:
    """Train the rewriter on your own prompts, and test whether the final answers got better.

    \b
    Examples:
      dpg train --objective instruction --data prompts.csv -m gpt-6-luna \\
        --reward gpt-6.2-sol --proposer gpt-6.2-sol --criteria "Correct, kind and brief" -o run
      dpg train --policy meta-llama/Meta-Llama-3-8B-Instruct -o run
      dpg train --config examples/paper.toml --gpus 4 -o run
      dpg train -o run --resume
    """
    from dpgcli.cli.ui.training_run import run_training
    from dpgcli.train.settings import read_settings

    run_training((read_settings(own.config) if own.config else {}) | options, own.output, own.resume)
