"""The `dpg` command and its exit codes."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated

import typer

from dpgcli.cli import ask, cache, compare, derive, judge, report, serve, train
from dpgcli.cli.parsing import GroupedHelp
from dpgcli.cli.ui import terminal
from dpgcli.errors import DpgError, InputError

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    ask.ask,
    derive.derive,
    compare.compare,
    judge.judge,
    report.report,
    train.train,
    serve.serve,
    cache.cache,
):
    app.command(cls=GroupedHelp)(command)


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
    # Importing a provider's library makes so many objects that collecting at Python's usual rate, and once
    # more on the way out, would take a third of a short run.
    gc.set_threshold(100_000)
    atexit.register(lambda: None if "torch" in sys.modules else gc.freeze())  # Triton would report leaks
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    code: int | str | None = 0
    try:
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
