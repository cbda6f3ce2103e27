"""The `dpg` command and its exit codes."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from dpgcli.cli.ui import terminal
from dpgcli.errors import DpgError, InputError
from dpgcli.garbage import collecting_seldom

# Each is a function of this name, in a module of this name.
COMMANDS = {
    "ask": "Answer a prompt, with the help of a rewrite.",
    "derive": "Rewrite a prompt without answering it.",
    "compare": "Find out which model, system message or method answers your prompts best.",
    "judge": "Have a judge say which of two answers is better.",
    "report": "Say which side won, how sure that is, and what it cost.",
    "train": "Train the rewriter on your own prompts.",
    "serve": "Serve a method as an OpenAI-compatible API.",
    "cache": "Show or clear the stored replies.",
}


class LazyCommands(TyperGroup):
    """Builds only the command that is run. Declaring the options of all would take a third of the start."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        from dpgcli.cli.parsing import GroupedHelp

        alone = typer.Typer(add_completion=False, rich_markup_mode=None)
        alone.command(cls=GroupedHelp)(getattr(import_module(f"dpgcli.cli.{cmd_name}"), cmd_name))
        return typer.main.get_command(alone)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        self.commands = dict.fromkeys(COMMANDS, self)  # Typer suggests these names for a mistyped one
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


app = typer.Typer(
    cls=LazyCommands,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"dpg {version('dpgcli')}")
        raise typer.Exit


@app.callback()
def dpg(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Get better answers out of any LLM, and prove whether it worked."""


def main() -> None:
    # torch's idle threads spin for long by default. Beside any other busy process, such as the next
    # command of a pipeline, that makes a local model ten to a hundred times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    # A last collection on the way out would only take time.
    atexit.register(lambda: None if "torch" in sys.modules else gc.freeze())  # Triton would report leaks
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    code: int | str | None = 0
    try:
        with collecting_seldom():
            app(prog_name="dpg")
    except SystemExit as exit:
        code = exit.code
    except DpgError as error:
        terminal.say(f"dpg: {error}", "red")
        code = 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        code = 130
    if code == 130:
        # Everything is stored by now. A thread that is loading a model would hold up an orderly exit.
        sys.stderr.flush()
        os._exit(code)
    sys.exit(code)
