"""Better answers from any LLM through derived prompts, and the statistics to check them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dpgcli.errors import DpgError, InputError, RunStopped

if TYPE_CHECKING:
    from dpgcli.client.async_client import AsyncClient
    from dpgcli.client.blocking_client import Client
    from dpgcli.report.summary import summarize

__all__ = ["AsyncClient", "Client", "DpgError", "InputError", "RunStopped", "summarize"]

_MODULES = {
    "AsyncClient": "client.async_client",
    "Client": "client.blocking_client",
    "summarize": "report.summary",
}


def __getattr__(name: str) -> Any:
    """The clients load on first use, so that `dpg --help` does not pay for them."""
    if name not in _MODULES:
        raise AttributeError(f"module 'dpgcli' has no attribute {name!r}")
    return getattr(import_module(f"dpgcli.{_MODULES[name]}"), name)
