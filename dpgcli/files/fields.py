"""Taking values out of a row by name, in any letter case and at any depth."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from dpgcli.errors import InputError
from dpgcli.records import Json


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    return name.strip().lower().replace(" ", "_").replace("-", "_")


def has_field(names: Iterable[str], wanted: Iterable[str]) -> bool:
    """Whether one of `wanted`, or the first step of its dotted path, is among `names`."""
    steps = {plain_name(step) for name in wanted for step in (name, name.partition(".")[0])}
    return not steps.isdisjoint(map(plain_name, names))


def is_blank(value: Any) -> bool:
    """pandas writes a missing value as NaN, which is the one value that differs from itself."""
    return value is None or value == [] or value != value or (isinstance(value, str) and not value.strip())


def as_text(value: Any, name: str) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # pandas writes 1 as 1.0
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n\n".join(value)
    if isinstance(value, list | dict):
        raise InputError(f"{name!r} must be text, not a {type(value).__name__}")
    return "" if is_blank(value) else str(value)


class Fields:
    """A row whose fields are taken one by one. `left` is what remains, and `taken` what each was used for."""

    def __init__(self, row: Json) -> None:
        self.left = dict(row)
        self.taken: dict[str, str] = {}
        # Of "Prompt" and "prompt", the exact spelling counts.
        self._keys = {plain_name(key): key for key in sorted(row, key=lambda key: key == plain_name(key))}

    def find(self, *names: str) -> str | None:
        """The row's own spelling of the first of `names` that it has."""
        keys = (self._keys.get(plain_name(name)) for name in names)
        return next((key for key in keys if key is not None and self.left.get(key) is not None), None)

    def take(self, purpose: str, *names: str) -> Any:
        """The first of `names` that holds something. Blank fields on the way are dropped."""
        for name in names:
            key = self._keys.get(plain_name(name))
            if key is not None and not is_blank(value := self.left.pop(key, None)):
                self.taken[purpose] = key
                return value
        return None

    def text(self, purpose: str, *names: str) -> str:
        value = self.take(purpose, *names)
        return "" if value is None else as_text(value, self.taken[purpose])

    def named(self, purpose: str, path: str, keep: bool = False) -> Any:
        """The field that the user named, which must exist. `a.b.0` is a nested one, and stays in the row."""
        key = self._keys.get(plain_name(path))
        if key is not None and key in self.left:
            self.taken[purpose] = key
            return self.left[key] if keep else self.left.pop(key)
        # A row that dpg wrote holds its input's other fields under `meta`.
        for value in (self.left, self.left.get("meta")):
            try:
                value = (
                    _child(value, path)
                    if isinstance(value, dict) and path in value
                    else _descend(value, path)
                )
            except LookupError:
                continue
            self.taken[purpose] = path
            return value
        raise InputError(f"no field {path!r} to take the {purpose} from. The fields are: {self.listed}")

    @property
    def listed(self) -> str:
        return ", ".join(map(repr, list(dict.fromkeys([*self.taken.values(), *self.left]))[:30])) or "none"


def _descend(value: Any, path: str) -> Any:
    for step in path.split("."):
        value = _child(value, step)
    return value


def _child(value: Any, step: str) -> Any:
    if isinstance(value, list) and step.isdecimal():
        return value[int(step)]
    if not isinstance(value, dict):
        raise LookupError
    return (
        value[step]
        if step in value
        else {plain_name(key): item for key, item in value.items()}[plain_name(step)]
    )
