"""Operations on text that the methods, the judges and training share."""

import re
import unicodedata

SAMPLE = 20_000  # characters of a text that `words` reads
# A loop is the same words at least this many times in a row, over at least this many words in all.
LOOP_TIMES, LOOP_WORDS = 3, 60

_UNSPACED_LETTERS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
UNSPACED = re.compile(f"[{_UNSPACED_LETTERS}]")
_WORD = re.compile(rf"[{_UNSPACED_LETTERS}]+|[^\W_{_UNSPACED_LETTERS}]+")
_SURROGATE = re.compile("[\ud800-\udfff]")
_ITEM_NUMBER = re.compile(r"^[ #*]{0,8}\d+[.)]", re.M)
_NUMBER = re.compile(r"(?<![\w.])-?\d[\d,]*(?:\.\d+)?")
_STATED_ANSWER = re.compile(
    r"\\boxed\{((?:[^{}]|\{[^{}]*\})+)\}|^\W*(?:final answer|answer|####)\W*?[:\s]\s*(\S.*)", re.I | re.M
)


def fill(template: str, **values: str) -> str:
    """Fill the named {fields} in one pass, so that braces in the values, and all others, stay text."""
    return re.sub(r"\{(\w+)\}", lambda field: values.get(field[1], field[0]), template)


def without_surrogates(text: str) -> str:
    """`text` with U+FFFD for each lone surrogate, which cannot be encoded."""
    return _SURROGATE.sub("\ufffd", text)


def normalized(text: str) -> str:
    """`text` with one kind of space and one encoding of accents, for telling whether two are the same."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:,.2f}" if amount >= 1 or not amount else f"${amount:.{4 if amount >= 0.001 else 6}f}"


def words(text: str) -> list[str]:
    """The words of `text`. In scripts that are written without spaces, each pair of characters is one."""
    found: list[str] = []
    for word in _WORD.findall(text[:SAMPLE].casefold()):
        unspaced = len(word) > 2 and UNSPACED.search(word)
        found += [word[at : at + 2] for at in range(len(word) - 1)] if unspaced else [word]
    return found


def phrases(said: list[str], size: int) -> list[tuple[str, ...]]:
    """Every run of `size` words."""
    return [tuple(said[at : at + size]) for at in range(len(said) - size + 1)]


def repetition(said: list[str], size: int = 3) -> float:
    """The share of a text's phrases of `size` words that have come before."""
    runs = phrases(said, size)
    return 1 - len(set(runs)) / len(runs) if len(runs) > 20 else 0.0


def looping_phrase(text: str) -> list[str]:
    """The words that `text` keeps saying at its end, or none. A list's own numbers do not hide a loop."""
    said = words(_ITEM_NUMBER.sub("", text[-SAMPLE:]))[:-1]  # the last word may be unfinished
    for period in range(1, len(said) // LOOP_TIMES + 1):
        length = max(LOOP_TIMES * period, LOOP_WORDS)
        if said[-1] == said[-1 - period] and length <= len(said):
            tail = said[-length:]
            if tail[period:] == tail[:-period] and any(word.isalpha() for word in tail):
                return tail[-period:]
    return []


def final_answer(text: str) -> str:
    """The short result that a worked answer arrives at, in a form that can be compared.

    It is what follows "Answer:", or is in a box. Failing that, it is a short text itself or its last number.
    """
    stated = [boxed or labelled for boxed, labelled in _STATED_ANSWER.findall(text[-SAMPLE:])]
    result = stated[-1] if stated else text[-SAMPLE:]
    numbers = _NUMBER.findall(result)
    if numbers and (not stated or len(numbers) == 1):
        return f"{float(numbers[-1].replace(',', '')):.12g}"
    return " ".join(numbers + [word for word in words(result) if not word.isdigit()])
