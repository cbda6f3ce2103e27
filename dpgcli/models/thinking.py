"""Taking a model's thinking out of its reply."""

import re

from dpgcli.models.base import Request
from dpgcli.records import message_text

# The marks that open and close thinking, as each family of models writes them.
_MARKS = {
    "<think>": "</think>",
    "<thought>": "</thought>",
    "<thinking>": "</thinking>",
    "[THINK]": "[/THINK]",
    "<seed:think>": "</seed:think>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",  # Gemma
    "<|channel|>analysis": "<|channel|>final<|message|>",  # gpt-oss
}
_MOST_BLOCKS = 50


def is_thinking_mark(token: str) -> bool:
    """Whether a tokenizer's control token is part of a mark, and so must stay in the decoded text."""
    return any(token in opening or token in closing for opening, closing in _MARKS.items())


def remove_thinking(text: str, request: Request) -> str:
    """The text after the thinking: empty if that never ends. Marks that the answer talks about stay."""
    text = text.lstrip("\r\n")
    for _ in range(_MOST_BLOCKS):
        start = text.lstrip()
        if len(start) > 1 and any(opening.startswith(start.rstrip()) for opening in _MARKS):
            return ""  # a mark is still arriving
        opening = next((mark for mark in _MARKS if start.startswith(mark)), None)
        # A user who asks for a tag such as <thought> wants to see it.
        if not opening or (opening != "<think>" and _is_mentioned(opening, request)):
            break
        text = text.partition(_MARKS[opening])[2].lstrip(" ").lstrip("\r\n")
    else:
        return ""
    # Some chat templates open the thinking themselves, so the reply holds only its end.
    for opening, closing in _MARKS.items():
        if closing in text:
            mark = re.escape(closing)
            mentioned = _is_mentioned(opening, request) or _is_mentioned(closing, request)
            end = re.search(rf"^{mark}[ \t]*$" if mentioned else rf"(?<!`){mark}", text, re.MULTILINE)
            if end and opening not in text[: end.start()]:
                text = text[end.end() :].lstrip(" ").lstrip("\r\n")
    text = text.removesuffix("<|return|>")
    # Indentation is part of the answer; the one space that many tokenizers start with is not.
    return text.rstrip() if text.startswith("  ") else text.strip(" ").rstrip()


def _is_mentioned(mark: str, request: Request) -> bool:
    return any(mark in message_text(message) for message in request.messages)
