"""`dpg derive`"""

from dataclasses import dataclass

from dpgcli.cli.ask import PromptArgument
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


@dataclass(frozen=True, kw_only=True)
class DeriveOptions(PromptInput):
    """Rewriting"""

    style: str = option(
        "dpg", "The method that the rewrite is for: dpg, bpo, pas, or rephrase for vote.", "NAME"
    )


@command(
    *(PolicyOptions, ResponderOptions, InputOptions, OutputOptions, SamplingOptions, SessionOptions),
    main=("policy", "input", "output", "dry_run", "max_cost"),
    without=(
        "shots",
        "chooser",
        "example_as",
        "example_tokens",
        "rounds",
        "answer_field",
        "reference_field",
        "all_turns",
    ),
)
def derive(own: DeriveOptions, options: Options, prompt: PromptArgument = None) -> None:
    """Rewrite a prompt without answering it. This is the first step of `dpg ask`.

    \b
    Examples:
      dpg derive "Describe green tea benefits" --policy gpt-6-luna
      dpg derive -i prompts.csv --policy gpt-6.2-sol | dpg ask -m gpt-6-luna
    """
    from dpgcli.cli.prompt_input import run_on_prompts
    from dpgcli.client.answering import derive_batch

    run_on_prompts(lambda roles, given: derive_batch(roles, given, own.style), prompt, own, options)
