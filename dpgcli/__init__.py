"""Better answers from any LLM through derived prompts, and the statistics to check them."""

from typing import TYPE_CHECKING, Any

from dpgcli.errors import DpgError, InputError, RunStopped

if TYPE_CHECKING:
    from dpgcli.api import Client, summarize

__all__ = ["Client", "DpgError", "InputError", "RunStopped", "summarize"]


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that the command does not pay for it."""
    if name not in __all__:
        raise AttributeError(f"module 'dpgcli' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("dpgcli.api"), name)
