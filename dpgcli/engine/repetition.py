"""Steering a sequence away from phrases that it has already written.

This is the idea of the DRY sampler ("don't repeat yourself"): the longer a repeat has run, the more it
costs to go on with it. Here a repeat is counted in words, and only a word's first token is ever penalised,
so a name that takes several tokens is never misspelt. In Chinese, Japanese, Korean, Thai and the like, each
token counts as a word. Code blocks are left alone.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable

from dpgcli.text import UNSPACED

FREE_WORDS = 2  # a repeat of this many words is where the penalty starts
FIRST_PENALTY = 1.0  # in logits
GROWTH = 1.75  # for each further word
MOST_WORDS = 12  # by which the penalty is past any logit


class RepetitionPenalty:
    def __init__(self, token_text: Callable[[int], str]) -> None:
        self._token_text = token_text
        self._starts_word: list[bool] = []  # for each token so far
        self._positions: defaultdict[int, list[int]] = defaultdict(list)
        self._repeats: dict[int, int] = {}  # where the latest tokens came before, to how many words they are
        self._last_text = ""
        self._in_code = False

    def __call__(self, tokens: list[int]) -> dict[int, float]:
        """What to take off the logit of each token that would continue a repeat."""
        for token in tokens[len(self._starts_word) :]:
            self._add(token)
        penalties: dict[int, float] = {}
        for position, words in self._repeats.items():
            if words >= FREE_WORDS and self._starts_word[position + 1] and not self._in_code:
                penalty = FIRST_PENALTY * GROWTH ** (min(words, MOST_WORDS) - FREE_WORDS)
                penalties[tokens[position + 1]] = max(penalty, penalties.get(tokens[position + 1], 0))
        return penalties

    def _add(self, token: int) -> None:
        text = self._token_text(token)
        first, last = text.lstrip()[:1], self._last_text[-1:] or " "
        # The vowel signs of scripts such as Devanagari are marks (M), and not letters.
        follows_break = text[:1].isspace() or unicodedata.category(last)[0] not in "LMN"
        starts_word = first.isalpha() and last != "\ufffd" and bool(follows_break or UNSPACED.match(first))
        self._repeats = {at: self._repeats.get(at - 1, 0) + starts_word for at in self._positions[token]}
        self._positions[token].append(len(self._starts_word))
        self._starts_word.append(starts_word)
        self._in_code ^= "```" in text or (text.startswith("`") and self._last_text.strip() == "``")
        self._last_text = text
