"""After deriving: is this a rewrite of this prompt, and does it still hold the prompt's material?"""

import re
import unicodedata
from collections import Counter
from functools import lru_cache

from dpgcli.text import UNSPACED, phrases, repetition, words

LEAST_OVERLAP = 0.3
ECHO_WORDS = 6


def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


_REFUSAL = re.compile(
    r"(?:i['\u2019]m |i am )?(?:sorry|i apologi[sz]e)\b.{0,40}\b(?:can(?:no|['\u2019])t|unable|not able)"
    r"|i (?:can(?:no|['\u2019])t|won['\u2019]t|am unable to) (?:help|assist|provide|comply|fulfil|rewrite)",
    re.IGNORECASE,
)
# English words that say nothing of a text's subject. In other languages, only short words are left out.
_COMMON = _vocabulary("""
    about also and are been being can could does each following for from give given have how into like
    make many more most much only other please provide should some such than that the their them then
    there these they this those using were what when where which while who why will with would write you
    your
""")
_REQUEST_VERBS = _vocabulary("""
    analyse analyze assume brainstorm calculate categorize choose classify compare compile complete
    compose consider construct convert craft create define describe design determine develop discuss
    draft edit elaborate evaluate examine explain explore extract find generate give help identify
    illustrate imagine list offer outline please pretend propose provide rank recommend rephrase rewrite
    select share show suggest summarise summarize teach tell translate write
""")
_REQUEST_OPENINGS = _vocabulary("what which who how why when where name answer")
_OPENER = re.compile(r"(?:^|[.!:,;]\s+|\n\s*)[\"'(]?([^\W\d_]+)")
_QUESTION_MARK = re.compile("[?\uff1f\u061f]")
_FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
_OPTIONS = re.compile(
    r"(?:^[ \t]{0,8}(?:\(?(?:[A-Za-z]|\d\d?)[.)]|[-*\u2022])[ \t].*(?:\n|\Z)){2,}", re.MULTILINE
)
_QUOTED = re.compile('"([^"]{1,20000})"|\u201c([^\u201c\u201d]{1,20000})\u201d')
_LITERAL = re.compile(r"\{\{[^{}\n]{1,80}\}\}|\$?\{\w{1,80}\}|https?://[^\s<>\"]*[\w/]", re.ASCII)
_INTRODUCED = re.compile(r"[:\uff1a]\s(.*)|\n\s*\n(.*)|[.?]\n(.*)", re.DOTALL)


def rejection_reason(original: str, rewrite: str, has_history: bool = False) -> str | None:
    """The reason not to use `rewrite`, if there is one. Earlier turns can give it a new subject."""
    before, after = words(original), words(rewrite)
    if before == after:
        return "copy"
    if (is_refusal(rewrite) and not is_refusal(original)) or after[:3] == ["as", "an", "ai"] != before[:3]:
        return "refusal"
    if repetition(after) > max(0.4, repetition(before)):
        return "loop"
    if changes_script(original, rewrite):
        return "language"
    asked, kept = _subject(before), _subject(after)
    if (
        len(asked) > 1
        and not has_history
        and len(asked & kept) < LEAST_OVERLAP * max(1, min(len(asked), len(kept)))
    ):
        return "unrelated"
    if _is_answer(original, rewrite, before, after):
        return "answered"
    return None


def echoes(instruction: str, original: str, rewrite: str) -> bool:
    """Whether the policy repeated a stretch of its own instruction in place of following it."""
    return bool(_stretches(instruction) & _stretches(rewrite) - _stretches(original))


@lru_cache(8)  # the instruction is the same for every row
def _stretches(text: str) -> frozenset[tuple[str, ...]]:
    return frozenset(phrases(words(text), ECHO_WORDS))


def is_refusal(text: str) -> bool:
    return bool(_REFUSAL.match(text))


def _subject(text: list[str]) -> set[str]:
    """Stems, roughly: the first letters of the words that carry meaning."""
    return {word[:4] for word in text if word not in _COMMON and (len(word) > 2 or UNSPACED.search(word))}


def changes_script(original: str, rewrite: str) -> bool:
    before, after = (
        Counter(unicodedata.name(char, "?").split()[0] for char in text[:1000] if char.isalpha())
        for text in (original, rewrite)
    )
    # Latin letters turn up in any language, as in "什么是API", so they decide only where they are alone.
    others = [name for name, count in before.items() if name != "LATIN" and count > before.total() / 5]
    kept = sum(after[name] for name in others or before)
    return bool(before) and kept < after.total() / 10


def _asks(text: str) -> bool:
    """Whether `text` puts a question, or opens a clause with an English request, near its start or end."""
    openers = _OPENER.findall(text[:250].casefold())
    requests = _REQUEST_VERBS.intersection(openers) or _REQUEST_OPENINGS.intersection(openers[:1])
    return bool(requests or _QUESTION_MARK.search(text[:400] + text[-1:]))


def _is_answer(original: str, rewrite: str, before: list[str], after: list[str]) -> bool:
    opening = before[:1] if before and len(before[0]) > 3 else before
    if after[: len(opening)] == opening:  # it opens as the request does
        return False
    # A list that the prompt did not have, with hardly a request above it.
    if (listed := _OPTIONS.search(rewrite)) and not _OPTIONS.search(original):
        above = rewrite[: listed.start()]
        return not (_QUESTION_MARK.search(above) or _asks(re.split("[,.]", above)[0]))
    if _asks(rewrite):
        return False
    # In other languages, only its length tells an answer from a request that has no question mark.
    english = sum(word in _COMMON or word in _REQUEST_VERBS for word in before) > len(before) / 12
    return english or len(after) > 5 * len(before) + 30


def with_material(original: str, rewrite: str) -> str:
    """`rewrite`, followed word for word by any code, options, link, placeholder or passage that it lost."""
    spans = [
        found.span() for pattern in (_FENCED, _OPTIONS, _LITERAL) for found in pattern.finditer(original)
    ]
    spans += [found.span() for found in _QUOTED.finditer(original) if len(words(found[0])) >= 8]
    # What follows a colon or the first line, if it is a text in its own right.
    if (rest := _INTRODUCED.search(original)) and len(words(rest[rest.lastindex or 0])) >= 12:
        spans.append(rest.span(rest.lastindex or 0))
    flat, covered, missing = " ".join(rewrite.split()), 0, []
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        piece = original[max(start, covered) : end].strip("\n")
        covered = max(covered, end)
        kept = piece in rewrite if "```" in piece else " ".join(piece.split()).strip('"\u201c\u201d') in flat
        if not kept:
            missing.append(piece.rstrip())
    return "\n\n".join([rewrite, *missing])
