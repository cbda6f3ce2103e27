"""Before deriving: prompts whose answer is right or wrong in a way that an example can only disturb."""

import re

EDGE = 600  # characters: in a long prompt, the instructions are at its start or its end


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_SMALL = "one|two|three|four|five|six|seven|eight|nine|ten"
_NUMBER = _any(
    r"(?<![^\W\u3000-\u9fff])(?!(?:1[5-9]|20)\d\d\b)\d+(?:[.,]\d+)*",  # not a year, nor part of a name
    rf"\b(?:{_SMALL}|half|twice)\b",
)
_FORMULA = _any(
    r"[\d)] ?[+*^=\u00d7\u00f7<>] ?[-(]?\d",
    r"\d [-/] \d",
    r"\b\d*[a-z] ?[-+^=] ?\d+[a-z]? ?[-+=]",
    r"\\frac",
)
_QUANTITY = _any(
    r"\bhow (?:many|much|long|far|old|fast)\b|[$%\u20ac\u00a3]",
    r"\b(?:calcul|compute|solve|total|sum\b|average|percent|probability)",
    r"cu[aá]nt[oa]s?\b|combien|wie ?viel|quant[oaie]s?\b|berechne",
    r"сколько|вычисли|多少|计算|いくつ|いくら",
)
_CODE = _any(
    r"```|\b(?:def|fn|func|function) \w+\(|[;{}]\n.*[;{}]\n",
    r"\b(?:write|implement|fix|debug|develop|create|escrib\w+|[ée]cri\w+|schreibe?)\b[^.?!\n]{0,40}"
    r"\b(?:fun[ck][ct]?i[oó]n|fonction|program|algorithm|regex|regular expression"
    r"|sql|python|javascript|code)",
    r"函数|関数|代码|コード|функцию на",
)

# A prompt sets the form of its answer in one of four ways.
_PARTS = (
    r"words?|sentences?|paragraphs?|bullets?|sections?|lines?|characters?|placeholders?|responses|"
    r"palabras?|frases?|p[aá]rrafos?|mots?|phrases?|paragraphes?|w[oö]rte?r?n?|s[aä]tze?n?|parol[ae]|"
    r"palavras?|слов\w*|предложени\w+"
)
_COUNT = rf"\d+\+?|{_SMALL}|single|un[ae]?|uma|deux|trois|dos|tres|ein\w{{0,2}}|zwei|drei|одн\w+"
_FORM = _any(
    # It counts the parts of a text.
    rf"\b(?:{_COUNT})[ -](?:\w+ ){{0,2}}(?:{_PARTS})\b",
    r"[\d一二两三四五十百](?:个|つの)?(?:字|词|句|段|文字|単語|語で|言で)",
    # It names a notation, or a matter of typography.
    r"(?<![a-z])(?:json|ya?ml|csv|markdown|(?:in|as|into) (?:html|xml|latex))(?![a-z])",
    r"\b(?:commas?|comas|virgules?|kommas?|punctuation|quotation marks?|quotes|asterisks?|brackets)\b",
    r"\b(?:bullet point|(?:lower|upper) ?case|capitali[sz]ed?\b|capital (?:letter|word)|all caps)",
    r"\b(?:may[uú]scula|min[uú]scul|majuscule)",
    r"\b(?:this|following|exact|same) (?:format|layout|template)\b|\b(?:format|layout|template) below\b",
    # It dictates wording.
    r"\b(?:key ?words?|post ?script|verbatim|word for word|yes or no|true or false|repeat (?:the|this))\b",
    r"\b(?:the|these|following) (?:exact )?(?:words?\b|letter [a-z]\b)",
    r"\b(?:the|these|following) (?:exact )?(?:letters?|phrases?|sentence)\W{0,3}[\"'\u201c]",
    r"\b(?:start|begin|end|finish)\w*(?: \w+){0,3} with\b[^.\n]{0,30}[\"\u201c:]",
    r"\bexact (?:word|phrase|sentence|text)|\b(?:just|only) say\b",
    # It restricts the reply itself.
    r"\b(?:your|entire|whole) (?:response|reply|answer|output) (?:must|should|needs|has to|with|in)\b",
    r"\b(?:answer|reply|respond|output|return)(?: with)? (?:only\b|exactly|one of|[\"\u201c\u201d])",
    r"\b(?:start|beginning|end) of (?:your|the) (?:\w+ )?(?:response|reply|answer|output)\b",
    r"\b(?:do not|don't|never|without) (?:us|includ|mention|say)",
    r"\b(?:no other|only(?: \w+){0,3}) language\b",
)


def reason_to_skip(prompt: str) -> str | None:
    """`format`, `code` or `maths` if the prompt is best answered plainly."""
    text = prompt if len(prompt) <= 2 * EDGE else f"{prompt[:EDGE]}\n{prompt[-EDGE:]}"
    if _FORM.search(text):
        return "format"
    if _CODE.search(text):
        return "code"
    numbers = len(_NUMBER.findall(text))
    if (
        _FORMULA.search(text)
        or (numbers >= 2 and _QUANTITY.search(text))
        or (numbers >= 3 and text.rstrip().endswith("?"))
    ):
        return "maths"
    return None
