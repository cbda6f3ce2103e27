"""Keeping keys out of everything that dpg shows or stores."""

import os
import re

_SECRET = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")
_CREDENTIAL = re.compile(r"API_?KEY$|ACCESS_KEY$|^DPG_\w+_KEY$|(API|AUTH|AD|HF|SESSION)_TOKEN$|BEARER_TOKEN")


def _values(names: re.Pattern[str]) -> list[str]:
    values = {value.strip() for name, value in os.environ.items() if names.search(name)}
    return sorted((value for value in values if len(value) >= 4), key=len, reverse=True)


class Redactor:
    def __init__(self, given: list[str]) -> None:
        """`given` holds the key and the headers that did not come from the environment."""
        secrets = [word for value in given for word in value.split()[-1:] if len(word) >= 4]
        # An answer must not lose a word for being a SORT_KEY, or the "none" given to a server with no key.
        self._unmistakable = [key for key in _values(_CREDENTIAL) if len(key) >= (16 if key.isalpha() else 8)]
        self._unmistakable += [key for key in secrets if len(key) >= 16]
        self._keys = [*self._unmistakable, *secrets, *_values(_SECRET)]

    def error(self, text: str) -> str:
        return _without(self._keys, text)

    def reply(self, text: str) -> str:
        return _without(self._unmistakable, text)

    def unfinished_reply(self, text: str) -> str:
        """Also holds back an ending that the next chunk could complete to a key."""
        text = self.reply(text)
        starts = (
            at
            for key in self._unmistakable
            for at in range(max(0, len(text) - len(key)), len(text))
            if text[at] == key[0] and key.startswith(text[at:])
        )
        return text[: min(starts, default=len(text))]


def _without(keys: list[str], text: str) -> str:
    for key in keys:
        text = text.replace(key, "[redacted]")
    return text
