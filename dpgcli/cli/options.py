"""Options that several commands share."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option


def positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise BadParameter("must be a number above 0")
    return value


def finite(value: float | None) -> float | None:
    if value is not None and not 0 <= value < math.inf:
        raise BadParameter("must be a number, 0 or more")
    return value


def named(value: str | None) -> str | None:
    """An unset shell variable must not quietly turn into the default."""
    if value is not None and not value.strip():
        raise BadParameter("is empty")
    return value


def text_option(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help, callback=named, show_default=False)


def count_option(help: str, least: int = 1, most: int | None = None) -> Any:
    return Option(min=least, max=most, metavar="N", help=help)


Force = Annotated[bool, Option("--force", help="Replace the output even if rows in it would be lost.")]
OutputFile = Annotated[str | None, text_option("FILE", "Write JSONL here, not to stdout.", "-o", "--output")]
Limit = Annotated[int | None, count_option("Take only the first N rows.")]

BothOrders = Annotated[bool, Option("--both-orders", help="Judge each pair both ways; a split is a tie.")]
References = Annotated[str | None, text_option("FILE", "Reference answers for the judge to check against.")]


@dataclass(frozen=True)
class InputFile:
    input: Annotated[
        str | None,
        text_option("FILE", "Prompts: JSONL, JSON, CSV, TSV or one a line; - is stdin.", "-i", "--input"),
    ] = None
    field: Annotated[str | None, text_option("NAME", "The field or column that holds the prompt.")] = None
    derived_field: Annotated[str | None, text_option("NAME", "A field that already holds a rewrite.")] = None
    limit: Limit = None


@dataclass(frozen=True)
class OnePrompt:
    prompt: Annotated[
        str | None,
        Argument(metavar="PROMPT", help="One prompt; - reads it from stdin.", show_default=False),
    ] = None
    context: Annotated[str, Option(metavar="TEXT", help="A passage for PROMPT, passed on word for word.")] = (
        ""
    )
    system: Annotated[str, Option(metavar="TEXT", help="A system message for PROMPT.")] = ""
    json: Annotated[bool, Option("--json", help="Print PROMPT's record, not its text.")] = False


@dataclass(frozen=True)
class Output:
    output: OutputFile = None
    force: Force = False


@dataclass(frozen=True)
class Policy:
    policy: Annotated[
        str | None, text_option("MODEL", "The model that rewrites. [default: $DPG_POLICY, or the responder]")
    ] = None
    template: Annotated[
        str | None, text_option("FILE", "Your own message to the policy, with {prompt} in it.")
    ] = None
    raw: Annotated[bool, Option("--raw", help="Send the template as a raw completion, not a chat.")] = False
    no_guard: Annotated[bool, Option("--no-guard", help="Use every rewrite, as the paper does.")] = False


@dataclass(frozen=True)
class Responder:
    responder: Annotated[
        str | None,
        text_option("MODEL", "The model that answers. [default: $DPG_RESPONDER, or a small local one]"),
    ] = None
    example_as: Annotated[
        Literal["message", "turns"] | None,
        Option(help="The paper's one message, or earlier turns. [default: message; local: turns]"),
    ] = None
    shots: Annotated[int, count_option("Different derived examples to show.", most=16)] = 1
    example_tokens: Annotated[int | None, count_option("Most tokens of an example's answer.")] = None
    rounds: Annotated[int, count_option("Rounds of feedback for self-refine.", most=10)] = 1


@dataclass(frozen=True)
class Calls:
    max_tokens: Annotated[
        int | None, count_option("Most new tokens a call. [default: 1024, plus thinking]")
    ] = None
    temperature: Annotated[float | None, Option(metavar="T", callback=finite, help="[default: 0]")] = None
    seed: Annotated[int | None, Option(metavar="N", help="Seeds whatever is random.")] = None
    concurrency: Annotated[
        int | None, count_option("Rows in flight. [default: 16; local: 64]", most=1000)
    ] = None
    rpm: Annotated[
        float | None, Option(metavar="N", callback=positive, help="Most requests a minute to each provider.")
    ] = None
    max_cost: Annotated[
        float | None, Option(metavar="USD", callback=finite, help="Stop before the run could cost more.")
    ] = None
    dry_run: Annotated[bool, Option("--dry-run", help="Count the calls and estimate their price.")] = False
    no_cache: Annotated[bool, Option("--no-cache", help="Neither replay nor store replies.")] = False
    timeout: Annotated[
        float, Option(metavar="SECONDS", callback=positive, help="For one remote attempt.")
    ] = 300
    retries: Annotated[int, count_option("Further attempts after a remote fault.", least=0)] = 6
    quiet: Annotated[bool, Option("-q", "--quiet", help="No progress, notices or summary.")] = False


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Present each dataclass that `command` takes to Typer as the options that are its fields."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }
    flat = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in own
        for parameter in (
            inspect.signature(groups[name]).parameters.values() if name in groups else [own[name]]
        )
    ]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        built = {
            name: group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})
            for name, group in groups.items()
        }
        command(**built, **values)

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run
