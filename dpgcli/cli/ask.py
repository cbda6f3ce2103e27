"""`dpg ask`"""

from dataclasses import dataclass
from typing import Annotated

from typer import Argument

from dpgcli.cli.display_options import PromptInput
from dpgcli.cli.parsing import Options, command
from dpgcli.options import option
from dpgcli.settings import (
    InputOptions,
    OutputOptions,
    PolicyOptions,
    ResponderOptions,
    SamplingOptions,
    SessionOptions,
)

PromptArgument = Annotated[
    str | None,
    Argument(
        metavar="PROMPT", help="One prompt. Text that is piped in becomes its passage.", show_default=False
    ),
]


@dataclass(frozen=True, kw_only=True)
class AskOptions(PromptInput):
    """What is printed"""

    method: str = option("dpg", "How to get the answer. The methods are listed below.", "NAME")
    show_example: bool = option(False, "Also show the answer to the rewritten prompt.")
    stream: bool = option(True, "Print the answer only when it is complete.")


@command(
    *(ResponderOptions, PolicyOptions, InputOptions, OutputOptions, SamplingOptions, SessionOptions),
    main=("responder", "system", "context", "input", "output", "method", "dry_run", "max_cost"),
    without=("reference_field",),
)
def ask(own: AskOptions, options: Options, prompt: PromptArgument = None) -> None:
    """Answer a prompt. The model first rewrites it, and then uses the rewrite to guide its answer.

    \b
    Examples:
      dpg ask "Describe green tea benefits" -m gpt-6-luna
      cat error.log | dpg ask "What went wrong?" -m gpt-6-luna
      dpg ask -i prompts.jsonl -o answers.jsonl -m gpt-6-luna --max-cost 5
      dpg ask -i prompts.csv -m llama@http://localhost:8000/v1 | jq -r .response
    """
    from dpgcli.cli.prompt_input import run_on_prompts
    from dpgcli.client.answering import ask_batch

    run_on_prompts(
        lambda roles, given: ask_batch(roles, given, own.method),
        prompt,
        own,
        options,
        own.show_example,
        own.stream,
    )
