"""The style of an answer, which sways judges whatever the answer says: length, headers, lists and bold."""

import re
from typing import NamedTuple

# A pattern that starts with a plain character is searched for much faster than one that starts with ^.
_HEADER = re.compile(r"\n#{1,6} ")
_LIST_ITEM = re.compile(r"\n[ \t]*(?:[-*+\u2022]|\d{1,3}[.)]) ")


class AnswerStyle(NamedTuple):
    """An answer's length in characters, and how much of each kind of markup it has for that length."""

    length: float
    headers: float
    lists: float
    bold: float


def measure_style(text: str) -> AnswerStyle:
    prose = "\n" + "".join(text.split("```")[::2])  # in code, # and ** are not markup
    size = len(text) or 1
    return AnswerStyle(
        len(text),
        len(_HEADER.findall(prose)) / size,
        len(_LIST_ITEM.findall(prose)) / size,
        prose.count("**") // 2 / size,
    )


def style_gaps(a: str, b: str) -> list[float]:
    """How much more of each feature `a` has than `b`, from -1 to 1."""
    pairs = zip(measure_style(a), measure_style(b), strict=True)
    return [(one - other) / (one + other) if one != other else 0.0 for one, other in pairs]
