"""Passing on an answer as it arrives, to a reader that cannot take text back."""

import asyncio

from dpgcli.errors import RunStopped
from dpgcli.models.base import OnText, Reply
from dpgcli.models.trace import Watcher


class Pieces:
    """Turns the whole text so far, which is what a model reports, into the pieces that are new."""

    def __init__(self) -> None:
        self.sent = ""

    def next(self, text: str) -> str:
        if not (text := text.rstrip()).startswith(self.sent):
            return ""
        piece, self.sent = text[len(self.sent) :], text
        return piece

    def last(self, text: str) -> str:
        if not text.startswith(self.sent):
            raise RunStopped(
                "the answer changed after its start was sent. Use --no-stream to get it whole", 502
            )
        return text[len(self.sent) :]


class AnswerStream(Watcher):
    """Puts the pieces of the final answer into a queue. Whoever runs the method ends it with None."""

    def __init__(self) -> None:
        self.queue: asyncio.Queue[str | None] = asyncio.Queue()
        self._pieces = Pieces()

    def step(self, name: str, model: str) -> OnText | None:
        return self._on_text if name == "answer" else None

    def _on_text(self, text: str) -> None:
        if piece := self._pieces.next(text):
            self.queue.put_nowait(piece)

    def rest(self, reply: Reply) -> str:
        """The part of the answer that has not been sent yet.

        If what was sent turns out to be thinking with no opening mark, it is closed and the answer follows.
        """
        if reply.thought and not reply.text.startswith(self._pieces.sent):
            return f"\n</think>\n\n{reply.text}"
        return self._pieces.last(reply.text)
