"""`dpg judge`"""

from typing import Annotated

from typer import Argument

from dpgcli.cli.display_options import Display
from dpgcli.cli.parsing import Options, command
from dpgcli.errors import InputError
from dpgcli.settings import InputOptions, JudgeOptions, OutputOptions, SamplingOptions, SessionOptions

_FILES = "Files of answers to the same prompts. Each is compared with the last. - is standard input."


@command(
    *(JudgeOptions, InputOptions, OutputOptions, SamplingOptions, SessionOptions),
    main=("judge", "criteria", "both_orders", "output", "dry_run", "max_cost"),
    without=("derived_field", "all_turns"),
)
def judge(
    display: Display, options: Options, files: Annotated[list[str], Argument(metavar="FILE...", help=_FILES)]
) -> None:
    """Have a judge say which of two answers is better, prompt by prompt.

    Without --judge or $DPG_JUDGE, the judge is an OpenAI model if there is a key, and otherwise a local one.

    \b
    Examples:
      dpg judge new.jsonl old.jsonl --judge gpt-6.2-sol --both-orders | dpg report
      dpg judge new.jsonl old.jsonl --judge sheet:pairs.xlsx -o verdicts.jsonl
      dpg judge answers.jsonl --rubric correct --reference-field gold | dpg report
    """
    from dpgcli.cli.ui.run_view import RunView
    from dpgcli.client.judging import judge_batch
    from dpgcli.files.source import Source

    view = RunView(display, options)
    settings = view.settings
    if [*files, settings.prompts, settings.references].count("-") > 1:
        raise InputError("only one of the files can be - (standard input)")
    sources = [Source(name, settings.encoding) for name in files]
    view.execute(
        lambda client: client.run(lambda roles: judge_batch(roles, [*sources]), output=settings.output or "-")
    )
