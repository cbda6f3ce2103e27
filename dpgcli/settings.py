"""Every option of the commands and of the Python clients, with its default, its limits and its help.

A group's docstring is its heading in `--help`. The options of `dpg train` are in `train/settings.py`.
"""

from dataclasses import dataclass
from typing import Any, Literal

from dpgcli.options import option

Texts = list[str] | str | dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """Reading files"""

    field: str | None = option(
        None, "The field or column that holds the prompt. a.b names a nested one.", "NAME"
    )
    id_field: str | None = option(None, "The field that holds each row's id, or none.", "NAME")
    context_field: str | None = option(None, "The field that holds a passage for the prompt.", "NAME")
    system_field: str | None = option(None, "The field that holds a system message.", "NAME")
    derived_field: str | None = option(None, "A field that already holds a rewrite of the prompt.", "NAME")
    answer_field: str | None = option(None, "The field that holds an existing answer.", "NAME")
    reference_field: str | None = option(None, "The field that holds the right answer.", "NAME")
    sheet: str | None = option(None, "The sheet of a workbook to read.", "NAME")
    encoding: str | None = option(
        None, "The encoding of a text file that is not UTF-8, such as cp1252.", "NAME"
    )
    skip_bad_rows: bool = option(False, "Skip and count rows that cannot be read, instead of stopping.")
    limit: int | None = option(None, "Take only the first N rows.", least=1)
    all_turns: bool = option(False, "Answer every turn of a row that lists several, as MT-bench's do.")


@dataclass(frozen=True, kw_only=True)
class PolicyOptions:
    """Rewriting"""

    policy: str | None = option(
        None,
        "The model that rewrites the prompt, or a trained run. Default: $DPG_POLICY, or the responder.",
        "MODEL",
    )
    template: str | None = option(
        None, "Your own message to the policy, with {prompt} in it, or a trained run to take it from.", "FILE"
    )
    raw: bool = option(False, "Send the template as a raw completion, not as a chat message.")
    guard: bool = option(True, "Follow the paper to the letter: use its templates, and every rewrite.")


@dataclass(frozen=True, kw_only=True)
class ResponderOptions:
    """Answering"""

    responder: str | None = option(
        None, "The model that answers. Default: $DPG_RESPONDER, or SmolLM3-3B, run here.", "MODEL", short="-m"
    )
    system: str | None = option(
        None, "A system message for every prompt. @FILE reads it from a file.", "TEXT", short="-s"
    )
    shots: int | None = option(
        None,
        "How many derived prompts to use. Default: 1, or 2 for best and up to 8 for a vote.",
        least=1,
        most=16,
    )
    chooser: str | None = option(
        None,
        "The judge that picks the answer for --method best. Default: the least repetitive answer.",
        "JUDGE",
    )
    example_as: Literal["message", "turns"] | None = option(
        None, "Show the example inside one message, as the paper does, or as earlier turns. Default: message."
    )
    example_tokens: int | None = option(None, "Maximum tokens in an example's answer.", least=1)
    rounds: int = option(1, "Rounds of feedback for --method self-refine.", least=1, most=10)


@dataclass(frozen=True, kw_only=True)
class SamplingOptions:
    """Sampling"""

    max_tokens: int | None = option(
        None, "Maximum new tokens per call. Default: 1024, plus room to think.", least=1
    )
    temperature: float | None = option(None, "The sampling temperature. Default: 0.", "T", least=0)
    seed: int | None = option(None, "A seed for sampling, and for the order in which a judge sees answers.")


@dataclass(frozen=True, kw_only=True)
class JudgeOptions:
    """Judging"""

    judge: str | None = option(
        None,
        "A chat model, reward:MODEL, FILE.py:FUNCTION, match, sheet:FILE or human. Default: $DPG_JUDGE.",
        "JUDGE",
    )
    criteria: str | None = option(
        None, "What makes an answer good, in your own words. @FILE reads a file.", "TEXT"
    )
    rubric: Literal["correct", "quality", "intent"] | None = option(
        None,
        "Rate answers one at a time, not in pairs: whether each agrees with the right answer (correct), "
        "how good it is from 1 to 5 (quality), or whether its rewrite kept the user's meaning (intent).",
    )
    both_orders: bool = option(False, "Judge each pair in both orders. A disagreement counts as a tie.")
    references: str | list[Any] | None = option(
        None, "A file of right answers for the judge to check against.", "FILE"
    )
    prompts: str | list[Any] | None = option(None, "The questions, for answer files that hold none.", "FILE")


@dataclass(frozen=True, kw_only=True)
class CompareOptions:
    """Contestants"""

    methods: list[str] | str = option(
        [],
        "The methods to try, separated by commas. Default: dpg,detailed, or only the baseline if there are "
        "several responders or system messages.",
        "NAMES",
    )
    baseline: str = option("original", "The method that the others are compared with.", "NAME")


@dataclass(frozen=True, kw_only=True)
class GateOptions:
    """A gate for CI"""

    fail_below: float | None = option(
        None,
        "Exit with code 3 unless the 95% interval of each win rate or accuracy stays at or above this "
        "percentage, even if every missing row is a loss. From 50 up, the win must also be beyond chance.",
        "RATE",
        least=0,
        most=100,
    )


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """Writing results"""

    output: str | None = option(
        None, "Write here, as JSONL, or as a table if it ends in .csv or .xlsx.", "FILE", short="-o"
    )
    force: bool = option(False, "Replace the output even if something in it would be lost.")


@dataclass(frozen=True, kw_only=True)
class SessionOptions:
    """Calls and cost"""

    dry_run: bool = option(False, "Count the calls and estimate their price, without making them.")
    max_cost: float | None = option(None, "Stop before the run could cost more than this.", "USD", least=0)
    cache: bool = option(True, "Neither replay stored replies nor store new ones.")
    refresh: bool = option(False, "Ask again even if a reply is stored, and store the new one.")
    concurrency: int | None = option(
        None, "How many rows to work on at once. Default: 16, or 64 on your own hardware.", least=1, most=1000
    )
    rpm: float | None = option(None, "Maximum requests per minute to each provider.", above=0)
    timeout: float = option(300.0, "How long one attempt at a remote call may take.", "SECONDS", above=0)
    retries: int = option(6, "How often to try a failed remote call again.", least=0)
    param: Texts = option(
        [],
        "An extra field for each request, such as reasoning_effort=low. Start it with responder:, policy:, "
        "judge: or proposer: to aim it at one role.",
        "KEY=VALUE",
    )
    header: Texts = option([], "An extra HTTP header. It can be aimed at a role too.", "'NAME: VALUE'")
    price: Texts = option(
        [], "Dollars per million input and output tokens. It can be aimed at a role too.", "IN,OUT"
    )
    key: Texts = option([], "An API key, in place of the environment's.", on_command_line=False)


@dataclass(frozen=True, kw_only=True)
class Settings(
    InputOptions,
    PolicyOptions,
    ResponderOptions,
    SamplingOptions,
    JudgeOptions,
    CompareOptions,
    GateOptions,
    OutputOptions,
    SessionOptions,
):
    """All the options together."""
