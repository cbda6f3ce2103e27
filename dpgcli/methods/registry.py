"""The table of methods, which `@method` adds to."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dpgcli.errors import InputError
from dpgcli.models.base import Reply
from dpgcli.records import Prompt

if TYPE_CHECKING:
    from dpgcli.methods.run import Run

Steps = Callable[["Run", Prompt], Awaitable[Reply]]


@dataclass(frozen=True)
class Method:
    name: str
    summary: str  # its line in `--help`
    steps: Steps
    style: str | None  # the kind of rewrite that it asks the policy for
    options: tuple[str, ...]  # those that only some methods use
    shots: int  # how many derived prompts it uses, unless --shots says
    any_request: bool  # whether it can take a request with tools, images or a response format


METHODS: dict[str, Method] = {}


def method(
    name: str,
    summary: str,
    style: str | None = None,
    options: tuple[str, ...] = (),
    shots: int = 1,
    any_request: bool = False,
) -> Callable[[Steps], Steps]:
    def register(steps: Steps) -> Steps:
        METHODS[name] = Method(name, summary, steps, style, options, shots, any_request)
        return steps

    return register


def listed_methods() -> list[Method]:
    """The default first, and then the others by name."""
    return sorted(METHODS.values(), key=lambda one: (one.name != "dpg", one.name))


def split_names(given: list[str] | str) -> list[str]:
    """The names of methods, in an option that can be repeated or hold several with commas."""
    listed = given if isinstance(given, str) else ",".join(given)
    return [name.strip() for name in listed.split(",") if name.strip()]


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise InputError(
            f"no method {name!r}. The methods are: {', '.join(one.name for one in listed_methods())}"
        )
    return METHODS[name]
