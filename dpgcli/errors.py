"""The ways things go wrong, by how much each one stops."""

import shlex
import sys
from importlib.util import find_spec
from typing import Any


class DpgError(Exception):
    """An error whose message is written for the user. A provider's keeps its status and `Retry-After`."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        self.spent: Any = None  # a `Reply` with the tokens and cost of the attempts that were billed


class InputError(DpgError):
    """A bad option, file or model name."""


class RunStopped(DpgError):
    """No further row can succeed: a refused key, a spent budget, a full disk."""


class CallFailed(DpgError):
    """One call failed. Other rows can go on."""


class EmptyReply(CallFailed):
    """The model replied, but with no answer."""


class TooLong(CallFailed):
    """The messages do not fit the model's context."""


class Refused(CallFailed):
    """The model, or its provider's filter, declined this prompt."""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise, with the command that installs `extra`, unless all of `modules` are installed."""
    if all(find_spec(module) for module in modules):
        return
    python = shlex.quote(sys.executable)
    installer = f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    raise InputError(f"{purpose} needs the '{extra}' extra. Install it with:\n{installer} 'dpgcli[{extra}]'")
