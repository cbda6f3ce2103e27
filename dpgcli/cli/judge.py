"""`dpg judge`"""

from typing import Annotated, Literal

from typer import Argument, Option

from dpgcli.cli.options import BothOrders, Calls, Limit, Output, References, text_option

_JUDGE = (
    "A chat model, reward:MODEL, or human. [default: $DPG_JUDGE, gpt-4o if there is a key, or a local model]"
)


def judge(
    a: Annotated[str, Argument(metavar="A", help="A file of answers; - is stdin.")],
    b: Annotated[str | None, Argument(metavar="B", help="The answers to compare them with.")] = None,
    *,
    judge: Annotated[str | None, text_option("MODEL", _JUDGE)] = None,
    both_orders: BothOrders = False,
    prompts: Annotated[
        str | None, text_option("FILE", "The questions, for answer files that hold none.")
    ] = None,
    references: References = None,
    rubric: Annotated[
        Literal["intent", "quality"] | None, Option(help="Rate A's rewrites or answers alone.")
    ] = None,
    field: Annotated[str | None, text_option("NAME", "The field or column that holds the prompt.")] = None,
    limit: Limit = None,
    output: Output,
    calls: Calls,
) -> None:
    """Compare two files of answers, prompt by prompt.

    \b
    Examples:
      dpg judge dpg.jsonl original.jsonl --judge gpt-4o --both-orders | dpg report
      dpg judge a.jsonl b.jsonl --judge human -o mine.jsonl
      dpg judge dpg.jsonl --rubric intent --judge gpt-4o | dpg report
    """
    from dpgcli.cli import judging

    files = judging.Files(a, b, prompts, references, field, limit)
    judging.run_judge(files, judge, rubric, both_orders, output, calls)
