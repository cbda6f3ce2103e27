"""Keeping the environment's keys out of everything that dpg shows or stores."""

import os
import re

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")


class Redactor:
    def __init__(self) -> None:
        values = {value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name)}
        self._keys = sorted((value for value in values if len(value) >= 4), key=len, reverse=True)
        # Servers that want no key are given words such as "none" or "password", which answers also use.
        self._unmistakable = [key for key in self._keys if len(key) >= (16 if key.isalpha() else 8)]

    def error(self, text: str) -> str:
        return _without(self._keys, text)

    def reply(self, text: str) -> str:
        return _without(self._unmistakable, text)

    def unfinished_reply(self, text: str) -> str:
        """Also holds back an ending that the next chunk could complete to a key."""
        text = self.reply(text)
        endings = (
            size for key in self._unmistakable for size in range(len(key)) if text.endswith(key[:size])
        )
        return text[: len(text) - max(endings, default=0)]


def _without(keys: list[str], text: str) -> str:
    for key in keys:
        text = text.replace(key, "[redacted]")
    return text
