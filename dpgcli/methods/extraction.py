"""Taking the rewrite out of a policy's reply, without its labels, quotation marks and afterthoughts."""

import re

_NOUN = r"(?:question|prompt|version|instruction|query|request)"
_CHANGED = r"(?:refined|rewritten|revised|improved|derived|new|rephrased|optimi[sz]ed|enhanced|better|final)"
_MARKS = r"[#*_ \t]{0,12}"
_LABEL = re.compile(
    rf"{_MARKS}(?:(?:{_CHANGED} )?{_NOUN}|rewrite|supplement){_MARKS}(?:[:\uff1a](?:\*\*|__)?|\n)\s*", re.I
)
_LATER_LABEL = re.compile(rf"^{_MARKS}{_CHANGED} {_NOUN}{_MARKS}(?::(?:\*\*|__)?|\n)\s*", re.I | re.M)
_ECHO = re.compile(rf"{_MARKS}(?:original {_NOUN}|instruction){_MARKS}:", re.I)
_PREAMBLE = re.compile(
    r"(?:(?:sure|certainly|of course|okay|absolutely)[^\n.!,]{0,20}[.!,]\s*)?"
    rf"(?:here(?:['\u2019]s| is)|below is|(?:a|the) (?=more |{_CHANGED}))[^\n:]{{0,40}}?"
    rf"(?:{_CHANGED}|more \w+|clearer|version of (?:the|your) {_NOUN})[^\n:]{{0,120}}:(?:\*\*)?\s*"
    r"|(?:sure|certainly|of course|okay|absolutely)[.!]\s*\n\s*",
    re.I,
)
_SECTION = r"(?:refined )?(?:answer|response|explanation|solution|rationale)"
# An answer or a comment that follows the rewrite.
_AFTERWORD = re.compile(
    rf"\n{_MARKS}{_SECTION}{_MARKS}(?::|\n)"
    rf"|\n\s{{0,8}}\(?(?:this|the) {_CHANGED} {_NOUN}\b|\n\s{{0,8}}\(?this (?:version|rewrite)\b",
    re.I,
)
_QUOTES = {'"': '"', "\u201c": "\u201d", "\u00ab": "\u00bb", "\u300c": "\u300d", "**": "**", "'": "'"}

_CLOSING = r'[^"]*+(?:"[^"]*+"[^"]*+)*?"[ \t]*\n'
_ANSWER_BEGINS = r"\n#+ ?(?:Refined )?(?:Answer|Response|Explanation):"
# Ends a reply that was started with an open quotation mark: its partner ends a line, or an answer begins.
QUOTE_CLOSED = rf"\A{_CLOSING}|{_ANSWER_BEGINS}"

EXACT_KINDS = ("maths", "code", "format")
_KIND = re.compile(
    rf"(?:{_MARKS}kind{_MARKS}:)?{_MARKS}(open|maths?|code|format){_MARKS}\.?(?:\r?\n|\Z)\s*", re.I
)
_RULES = re.compile(rf"{_MARKS}rules{_MARKS}:{_MARKS}(.*)\s*", re.I)
# Ends a reply that starts with the kind of request: there is no rewrite to come, or it is complete.
SORTED = (
    rf'\A\W*(?:{"|".join(EXACT_KINDS)})\b|\A[^"]*?Rules: "|\A[^"]*+"{_CLOSING}'
    rf"|{_ANSWER_BEGINS}|\n### Question:"
)


def extract_kind(reply: str) -> tuple[str, str]:
    """The kind of request that the reply opens with, or `open` if it names none, and the rest of it.

    An open request for which the reply quotes a rule, such as a number of words, is of the kind `format`.
    """
    if not (stated := _KIND.match(text := reply.strip())):
        return "open", text
    kind, rest = stated[1].lower(), text[stated.end() :].partition("\n### Question:")[0]
    if kind == "open" and (rules := _RULES.match(rest)):
        has_none = re.match(r'\W*none\W*\Z|[^\w"]*(?:none|no rules?|n/a)\b|\Z', rules[1], re.I)
        return "open" if has_none else "format", rest[rules.end() :]
    return "maths" if kind == "math" else kind, rest


def extract_rewrite(reply: str, original: str, opened: bool = False) -> str:
    """The rewrite of `original`, with all its paragraphs. `opened` says that a quotation mark came before."""
    text = reply.strip()
    if opened:
        closed = _unquoted(f'"{text}')
        # With no partner, the mark was ignored or the reply ends in a quotation of its own.
        text = text if closed.startswith('"') and closed[1:] == text else closed
    if _ECHO.match(text) and (label := _LATER_LABEL.search(text)):
        text = text[label.end() :]
    for _ in range(3):
        # Words that the prompt itself starts with are not a wrapper.
        wrapper = _LABEL.match(text) or _PREAMBLE.match(text)
        if wrapper and not original.lstrip().lower().startswith(wrapper[0].strip().lower()):
            text = text[wrapper.end() :]
    for afterword in _AFTERWORD.finditer(text):
        if afterword[0].strip().lower() not in original.lower():
            text = text[: afterword.start()].rstrip("-*_ \n") if "\n--" in text else text[: afterword.start()]
            break
    text = text.strip()
    if text.startswith("> ") and not original.lstrip().startswith(">"):
        text = re.sub(r"^> ?", "", re.split(r"\n(?!>)", text)[0], flags=re.M)
    fenced = re.fullmatch(r"```\w*\n(.*)\n```", text, re.S)
    if fenced and "```" not in fenced[1] and "```" not in original:
        text = fenced[1]
    return text.strip() if original.lstrip()[:1] == text[:1] and not opened else _unquoted(text.strip())


def _unquoted(text: str) -> str:
    """What is inside the quotation that opens `text`, if that closes at the end of a line."""
    for opening, closing in _QUOTES.items():
        if text.startswith(opening):
            inner = text[len(opening) :]
            for before, mark in enumerate(re.finditer(f"{re.escape(closing)}|{re.escape(opening)}", inner)):
                ends_line = not inner[mark.end() : mark.end() + 80].partition("\n")[0].strip()
                if ends_line and before % 2 == 0:
                    return inner[: mark.start()].strip()
                if (
                    before % 2 == 0
                    and inner[mark.start() - 1 : mark.start()].isalnum()
                    and opening == closing
                ):
                    break  # it closed in mid-line, as in: "Tea" or "coffee"
    return text
