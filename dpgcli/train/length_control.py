"""Telling a better answer from one that is only longer, loops or is cut off."""

import re

from dpgcli.methods.guard.example_checks import MOST_REPETITION
from dpgcli.records import Answer
from dpgcli.text import repetition, words

# A sentence or a line, with the space that follows it.
_SENTENCE = re.compile(r".+?(?:[.!?]\s+|[\u3002\uff01\uff1f]\s*|\n\s*|\Z)", re.DOTALL)


def flaw(answer: Answer, plain: Answer) -> str | None:
    """What is wrong with the form of `answer` that is not also wrong with the plain answer."""
    if _loops(answer) and not _loops(plain):
        return "it repeats itself"
    if answer.cut_off and not plain.cut_off:
        return "it is cut off at the token limit"
    return None


def _loops(answer: Answer) -> bool:
    stopped = bool(answer.calls and answer.calls[-1].finish_reason == "loop")
    return stopped or repetition(words(answer.text)) > MOST_REPETITION


def shorten(text: str, like: str) -> str:
    """`text` with no more characters and no more words than `like`.

    The opening and the last sentence are the last to go: they hold the greeting and the conclusion.
    """
    most_characters, most_words = len(like), len(like.split())

    def fits(shortened: str) -> bool:
        return len(shortened) <= most_characters and len(shortened.split()) <= most_words

    sentences = _SENTENCE.findall(text)
    while len(sentences) > 2 and not fits("".join(sentences)):
        del sentences[-2]
    pieces = re.findall(r"\s*\S+\s*", "".join(sentences))
    while len(pieces) > 1 and not fits("".join(pieces)):
        del pieces[(len(pieces) - 1) // 2]
    return "".join(pieces)[:most_characters]
