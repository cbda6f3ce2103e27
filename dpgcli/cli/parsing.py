"""Turning groups of options into a Typer command, and laying out its help."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from typer.core import TyperCommand

from dpgcli.errors import InputError
from dpgcli.options import check_options, flag, kinds_of

Options = dict[str, Any]  # those that the user gave, by name

_MAIN = "Main options"


def command(
    *groups: type,
    main: Collection[str] = (),
    without: Collection[str] = (),
    repeatable: Collection[str] = (),
    help: Mapping[str, tuple[str, str]] | None = None,
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the options of `groups`, which it receives as `options`, less those in `without`.

    A parameter that is annotated with a group of the command's own receives an instance of that. The `main`
    options are listed first, and the `repeatable` ones give a list. `help` replaces an option's placeholder
    and its help.
    """

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        declared = inspect.signature(function).parameters
        own: dict[str, Any] = {
            name: p.annotation for name, p in declared.items() if dataclasses.is_dataclass(p.annotation)
        }
        arguments = [p for name, p in declared.items() if name not in (*own, "options")]
        fields = {
            field.name: (field, _MAIN if field.name in main else _heading(group, field.name))
            for group in (*own.values(), *groups)
            for field in dataclasses.fields(group)
            if field.name not in without and field.metadata["option"].on_command_line
        }
        order = sorted(fields, key=lambda name: list(main).index(name) if name in main else len(main))
        parameters = [*arguments, *(_parameter(*fields[name], (help or {}).get(name)) for name in order)]

        @functools.wraps(function)
        def run(**values: Any) -> None:
            given = {
                name: _value(fields[name][0], raw, name in repeatable)
                for name in fields
                if (raw := values.pop(name))
            }
            for name, group in own.items():
                mine = {
                    field.name: given.pop(field.name)
                    for field in dataclasses.fields(group)
                    if field.name in given
                }
                values[name] = group(**check_options(group, mine))
            function(**values, **({"options": given} if groups else {}))

        run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _heading(group: type, name: str) -> str:
    """The first line of the docstring of the group that declares the option."""
    owner = next(base for base in group.__mro__ if name in vars(base).get("__annotations__", ()))
    return str(owner.__doc__).partition("\n")[0]


def _parameter(
    field: dataclasses.Field[Any], heading: str, override: tuple[str, str] | None
) -> inspect.Parameter:
    option, kind = field.metadata["option"], kinds_of(field.type)[0]
    metavar, text = override or (option.metavar, option.help)
    names = [*filter(None, [option.short]), flag(f"no_{field.name}" if field.default is True else field.name)]
    if get_origin(kind) is Literal:
        metavar = "NAME"
        text += (
            "" if all(name in text for name in get_args(kind)) else f" One of: {', '.join(get_args(kind))}."
        )
    if kind is not bool and field.default not in (None, dataclasses.MISSING) and not override:
        text += f" Default: {field.default:g}." if kind is float else f" Default: {field.default}."
    declared = typer.Option(*names, metavar=metavar, help=text, show_default=False, rich_help_panel=heading)
    # Every value is collected, so that an option given twice is noticed.
    collected = bool if kind is bool else list[kind if kind in (int, float) else str] | None  # type: ignore[misc]
    default = False if kind is bool else None
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[collected, declared]
    )


def _value(field: dataclasses.Field[Any], given: Any, repeatable: bool) -> Any:
    if given is True:
        return field.default is not True
    if repeatable or field.default_factory is not dataclasses.MISSING:
        return list(given)
    if len(set(map(repr, given))) > 1:
        raise InputError(f"{flag(field.name)} is given more than once, and this command takes only one")
    return given[0]


class GroupedHelp(TyperCommand):
    """Lists the options under their headings, and then the methods if the command takes one."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.params:
            if record := parameter.get_help_record(ctx):
                heading = getattr(parameter, "rich_help_panel", None) or "Arguments"
                name = parameter.metavar if heading == "Arguments" else record[0]
                sections.setdefault(heading, []).append((str(name), record[1].removesuffix("  [required]")))
        if {"method", "methods"} & {parameter.name for parameter in self.params}:
            from dpgcli.methods.registry import listed_methods

            first = {heading: sections[heading] for heading in ("Arguments", _MAIN) if heading in sections}
            sections = first | {"Methods": [(one.name, one.summary) for one in listed_methods()]} | sections
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)
