"""Taking a model's thinking out of its reply."""

import re

from dpgcli.models.base import Request

_OPEN, _CLOSE = "<think>", "</think>"
_LONE_CLOSE = re.compile(r"(?<!`)</think>")
_CLOSE_ON_ITS_LINE = re.compile(r"^</think>[ \t]*$", re.MULTILINE)


def answer_of(text: str, request: Request) -> str:
    """The text after the thinking: empty if that never ends. Tags that the answer talks about stay."""
    text = text.lstrip("\r\n")
    if _OPEN.startswith(text.strip()):
        return ""
    if text.lstrip().startswith(_OPEN):
        return answer_of(text.partition(_CLOSE)[2].lstrip(" "), request) if text.count(_OPEN) < 50 else ""
    # Some chat templates open the thinking themselves, so the reply holds only its end.
    if _CLOSE in text:
        mentioned = any("think>" in message["content"] for message in request.messages)
        close = (_CLOSE_ON_ITS_LINE if mentioned else _LONE_CLOSE).search(text)
        if close and _OPEN not in text[: close.start()]:
            text = text[close.end() :].lstrip(" ").lstrip("\r\n")
    # Indentation is part of the answer; the one space that many tokenizers start with is not.
    return text.rstrip() if text.startswith("  ") else text.strip(" ").rstrip()
