"""`dpg train`"""

from dataclasses import asdict, dataclass
from typing import Annotated, Literal

from typer import Option

from dpgcli.cli.options import count_option, text_option


@dataclass(frozen=True)
class Settings:
    """The settings that have an option. Those left at None come from the config file, or are the default."""

    policy: Annotated[
        str | None, text_option("MODEL", "The local model to train, or a run to start from.")
    ] = None
    data: Annotated[str | None, text_option("FILE|DATASET", "The prompts. [default: THUDM/BPO]")] = None
    field: Annotated[str | None, text_option("NAME", "The field or column that holds the prompt.")] = None
    derived_field: Annotated[
        str | None, text_option("NAME", "For sft, the field that holds the rewrite.")
    ] = None
    responder: Annotated[
        str | None, text_option("MODEL", "The model that answers. [default: the policy's base]")
    ] = None
    reward: Annotated[
        str | None, text_option("MODEL", "A reward model, or module:name. [default: the paper's]")
    ] = None
    objective: Annotated[Literal["remax", "sft"] | None, Option(help="[default: remax]")] = None
    style: Annotated[
        Literal["dpg", "bpo", "pas"] | None, Option(help="The kind of rewrite. [default: dpg]")
    ] = None
    scored: Annotated[
        Literal["derived", "example", "final"] | None,
        Option(help="R(x', y') as in the paper, R(x, y') or R(x, y). [default: example]"),
    ] = None
    steps: Annotated[int | None, count_option("Updates in all. [default: one epoch]")] = None
    batch_size: Annotated[int | None, count_option("Prompts an update, over all ranks. [default: 16]")] = None
    learning_rate: Annotated[
        float | None, Option(metavar="RATE", help="[default: 1e-4; full weights: 1e-6]")
    ] = None
    lora_rank: Annotated[int | None, count_option("0 trains the full weights. [default: 16]", least=0)] = None
    max_tokens: Annotated[int | None, count_option("Most new tokens an answer. [default: 1024]")] = None
    seed: Annotated[int | None, Option(metavar="N", help="[default: 0]")] = None
    gpus: Annotated[
        int | None, count_option("Ranks of DeepSpeed ZeRO-2; CPU ranks where there is no GPU.")
    ] = None
    hostfile: Annotated[str | None, text_option("FILE", "A DeepSpeed hostfile, for several machines.")] = None
    offload: Annotated[bool | None, Option("--offload", help="Keep the optimizer in main memory.")] = None
    deepspeed_config: Annotated[str | None, text_option("FILE", "Your own DeepSpeed settings.")] = None
    concurrency: Annotated[
        int | None, count_option("Calls in flight to a remote responder, for each rank.")
    ] = None
    max_cost: Annotated[
        float | None, Option(metavar="USD", help="Stop before a remote responder could cost more.")
    ] = None


def train(
    settings: Settings,
    output: Annotated[str, Option("-o", "--output", metavar="DIR", help="The run's folder.")] = "dpg-run",
    config: Annotated[str | None, text_option("FILE", "Settings in TOML. Options override them.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the folder's last checkpoint.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check everything and print the plan.")] = False,
) -> None:
    """Train a policy with ReMax, or on given rewrites.

    \b
    Examples:
      dpg train --policy meta-llama/Meta-Llama-3-8B-Instruct -o run
      dpg train --config examples/paper.toml --gpus 4 -o run
      dpg train -o run --resume
    """
    from dpgcli.cli.training import run_training

    given = {name: value for name, value in asdict(settings).items() if value is not None}
    run_training(given, config, output, resume, dry_run)
