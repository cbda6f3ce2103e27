"""Whether a rewrite can serve as an example. No check calls a model."""

import re

_REFUSAL = re.compile(
    r"(?:i['\u2019]m |i am )?(?:sorry|i apologi[sz]e)\b.{0,40}\b(?:can(?:no|['\u2019])t|unable|not able)"
    r"|i (?:can(?:no|['\u2019])t|won['\u2019]t|am unable to) (?:help|assist|provide|comply|fulfil|rewrite)"
    r"|as an ai\b",
    re.IGNORECASE,
)


def objection(original: str, rewrite: str) -> str | None:
    """The reason not to use `rewrite`, if there is one."""
    words = re.findall(r"\w+", rewrite.casefold())
    if words == re.findall(r"\w+", original.casefold()):
        return "copy"
    if _REFUSAL.match(rewrite) and not _REFUSAL.match(original):
        return "refusal"
    phrases = list(zip(words, words[1:], words[2:], strict=False))
    if len(phrases) > 20 and len(set(phrases)) < len(phrases) / 2 and len(rewrite) > 2 * len(original):
        return "loop"
    return None
