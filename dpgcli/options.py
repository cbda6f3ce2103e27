"""How an option is declared and checked. `settings.py` holds the options themselves."""

import dataclasses
import difflib
import re
import types
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from dpgcli.errors import DpgError, InputError

S = TypeVar("S")

_USUAL_NAMES = {"model": "responder", "api_key": "key"}  # what other libraries call these options


@dataclass(frozen=True)
class Option:
    help: str
    metavar: str = "N"
    short: str = ""
    least: float | None = None
    above: float | None = None
    most: float | None = None
    on_command_line: bool = True


def option(default: Any, help: str, metavar: str = "N", **details: Any) -> Any:
    """A dataclass field that is also a command-line option and a Python keyword."""
    metadata = {"option": Option(help, metavar, **details)}
    if isinstance(default, list):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def same_option(group: type[Any], name: str) -> Any:
    """The option `name` of `group`, for another group that takes it too."""
    field = group.__dataclass_fields__[name]
    return dataclasses.field(default=field.default, metadata=field.metadata)


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@contextmanager
def noting_keywords(group: type[Any]) -> Iterator[None]:
    """Tell a Python caller the keyword for each option of `group` that an error's message names."""
    try:
        yield
    except DpgError as error:
        named = re.findall(r"--[\w-]+", str(error))
        for field in dataclasses.fields(group):
            if flag(field.name) in named:
                error.add_note(f"In Python, {flag(field.name)} is the keyword `{field.name}`.")
        raise


def kinds_of(annotation: Any) -> tuple[Any, ...]:
    """The alternatives of a union, less None."""
    is_union = get_origin(annotation) in (Union, types.UnionType)
    return (
        tuple(kind for kind in get_args(annotation) if kind is not type(None)) if is_union else (annotation,)
    )


def check_options(group: type[Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`given`, checked against the options of `group`. `no_cache=True` is read as `cache=False`."""
    fields = {field.name: field for field in dataclasses.fields(group)}
    checked = {}
    for name, value in given.items():
        if name not in fields and getattr(fields.get(name.removeprefix("no_")), "default", None) is True:
            name, value = name.removeprefix("no_"), not value
        if name not in fields:
            near = difflib.get_close_matches(_USUAL_NAMES.get(name, name), fields, 1)
            raise InputError(f"unknown setting {name!r}" + (f" (did you mean {near[0]!r}?)" if near else ""))
        checked[name] = _check(fields[name], value)
    return checked


def with_options(settings: S, given: Mapping[str, Any]) -> S:
    return dataclasses.replace(settings, **check_options(type(settings), given))  # type: ignore[type-var]


def _check(field: dataclasses.Field[Any], value: Any) -> Any:
    kind, name = (
        kinds_of(field.type)[0],
        f"{flag(field.name)} ({field.name})" if "_" in field.name else flag(field.name),
    )
    if kind is str and hasattr(value, "__fspath__"):
        value = value.__fspath__()
    if (
        kind is str
        and isinstance(value, str)
        and field.metadata["option"].metavar != "TEXT"
        and not value.strip()
    ):
        raise InputError(f"{name} is empty")  # an unset shell variable must not quietly turn into the default
    if value is field.default or (type(value) is kind and kind in (str, bool)):
        return value  # the usual case, which spares the import of pydantic
    try:
        return _validator(field).validate_python(value, strict=True)
    except ValueError:
        shown = "" if field.name in ("key", "header") else f", not {value!r}"
        raise InputError(f"{name} must be {_describe(kind, field.metadata['option'])}{shown}") from None


@cache
def _validator(field: dataclasses.Field[Any]) -> Any:
    from pydantic import ConfigDict, Field, TypeAdapter

    limits: Option = field.metadata["option"]
    limited = Annotated[field.type, Field(ge=limits.least, gt=limits.above, le=limits.most)]  # type: ignore[name-defined]
    return TypeAdapter(limited, config=ConfigDict(allow_inf_nan=False))


def _describe(kind: Any, limits: Option) -> str:
    if get_origin(kind) is Literal:
        return " or ".join(map(repr, get_args(kind)))
    bounds = {"of at least": limits.least, "above": limits.above, "up to": limits.most}
    words = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
    return " ".join(
        [words.get(kind, "a list of texts"), *(f"{w} {n:g}" for w, n in bounds.items() if n is not None)]
    )
