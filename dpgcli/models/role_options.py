"""Reading `--param`, `--header`, `--price` and `key`, each of which can be aimed at one role."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from dpgcli.errors import InputError
from dpgcli.models.prices import Price, parse_price
from dpgcli.records import Json
from dpgcli.settings import SessionOptions

_AIMED = re.compile(r"(?:(responder|policy|judge|proposer):)?(.*)", re.DOTALL)
_HEADER = re.compile(r"([\w-]+)\s*[:=]\s*([ -~]*?)\s*", re.ASCII)
# Fields that have an option of their own, which dpg has to know about.
_OWN_OPTIONS = {
    "max_tokens": "--max-tokens",
    "max_completion_tokens": "--max-tokens",
    "model": "--responder, --policy or --judge",
    "messages": "-i",
    "n": "--shots",
    "stream": "--no-stream",
    "api_key": "the provider's variable, which keeps it out of the records",
    "extra_headers": "--header",
}


@dataclass(frozen=True, slots=True)
class RoleOptions:
    params: Json = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    price: Price | None = None
    key: str = ""
    secrets_for_all: bool = False  # a header or key was given with no role


def for_role(options: SessionOptions, roles: tuple[str, ...]) -> RoleOptions:
    params, headers = {}, {}
    for text in _aimed_at(roles, options.param, "="):
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise InputError(f"write --param as KEY=VALUE or ROLE:KEY=VALUE, not {text!r}")
        if ":" in name:
            raise InputError(
                f"--param {text!r} names no role. The roles are responder, policy, judge and proposer"
            )
        if name in _OWN_OPTIONS:
            raise InputError(f"--param cannot set {name}. Use {_OWN_OPTIONS[name]}")
        params[name] = _json_or_text(value)
    for text in _aimed_at(roles, options.header, ":"):
        if not (header := _HEADER.fullmatch(text)):
            raise InputError("write --header as 'NAME: VALUE' or 'ROLE:NAME: VALUE', in printable ASCII")
        headers[header[1]] = header[2]
    prices = [parse_price(text) for text in _aimed_at(roles, options.price, ":")]
    keys = list(_aimed_at(roles, options.key, ":"))
    secrets_for_all = any(_aimed_at((), options.header, ":")) or any(_aimed_at((), options.key, ":"))
    return RoleOptions(
        params, headers, prices[-1] if prices else None, keys[-1] if keys else "", secrets_for_all
    )


def _aimed_at(roles: tuple[str, ...], given: str | list[str] | Json, separator: str) -> Iterator[str]:
    """The values for every role, and then those for each of `roles`, which therefore override them."""
    if isinstance(given, Mapping):
        texts = [
            f"{name}{separator}{json.dumps(value) if separator == '=' else value}"
            for name, value in given.items()
        ]
    else:
        texts = [given] if isinstance(given, str) else given
    aimed = [match for text in texts if (match := _AIMED.fullmatch(text))]
    yield from (match[2] for match in aimed if not match[1])
    yield from (match[2] for role in roles for match in aimed if match[1] == role)


def _json_or_text(value: str) -> object:
    try:
        return json.loads(value)
    except ValueError:
        return value
