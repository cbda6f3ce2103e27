"""`dpg derive`"""

from typing import Annotated

from typer import Option

from dpgcli.cli.options import Calls, InputFile, OnePrompt, Output, Policy


def derive(
    one: OnePrompt,
    file: InputFile,
    output: Output,
    policy: Policy,
    *,
    style: Annotated[str, Option(metavar="dpg|bpo|pas", help="The kind of rewrite.")] = "dpg",
    calls: Calls,
) -> None:
    """Rewrite prompts: the first step of `ask`, alone.

    \b
    Examples:
      dpg derive "Describe green tea benefits" --policy gpt-4o
      dpg derive -i prompts.csv --policy gpt-4o | dpg ask --responder gpt-4o-mini
    """
    from dpgcli.cli.prompting import cast_of, run_prompts

    run_prompts(lambda run: cast_of(run, policy).deriver(style), one, file, output, calls)
