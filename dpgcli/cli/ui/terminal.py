"""Putting text on a terminal so that it stays text."""

import re
import sys
from functools import cache
from typing import TYPE_CHECKING

from dpgcli.errors import RunStopped

if TYPE_CHECKING:
    from rich.console import Console

_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def inert(text: str) -> str:
    """`text` with each control character spelt out, so that none reaches the terminal as a command."""
    return _CONTROL.sub(lambda char: ascii(char[0])[1:-1], text.replace("\r\n", "\n"))


@cache
def console(stderr: bool = True) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(text: str, style: str = "dim") -> None:
    """A line on standard error."""
    if sys.stderr.isatty():
        console().print(inert(text), style=style, soft_wrap=True)
    else:
        sys.stderr.write(f"{inert(text)}\n")


def write(text: str) -> None:
    """Results, on standard output."""
    try:
        with open(1, "wb", closefd=False) as output:
            output.write(inert(text).encode())
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RunStopped(f"cannot write standard output: {error.strerror}") from None
