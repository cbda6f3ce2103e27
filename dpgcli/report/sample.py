"""An even sample of a stream of records, small enough for a web page."""

import heapq
import random
from typing import Generic, TypeVar

from dpgcli.records import Rating, Verdict

MAX_EXAMPLES = 1000
_RECORD_OVERHEAD = 1000  # characters

R = TypeVar("R", Verdict, Rating)


class Sample(Generic[R]):
    """Each record draws a random priority, and those with the highest are kept."""

    def __init__(self) -> None:
        self._draws = random.Random(0)
        self._kept: list[tuple[float, int, int, R]] = []  # a heap of (priority, place, size, record)
        self._characters = 0
        self._threshold = 0.0  # the priority of the last record that was dropped
        self.total = 0

    def offer(self, record: R, most_characters: int) -> None:
        self.total += 1
        if (priority := self._draws.random()) > self._threshold:
            size = _size(record)
            heapq.heappush(self._kept, (priority, self.total, size, record))
            self._characters += size
            self.shrink(most_characters)

    def shrink(self, most_characters: int) -> None:
        while len(self._kept) > MAX_EXAMPLES or (self._characters > most_characters and len(self._kept) > 1):
            self._threshold, _, size, _ = heapq.heappop(self._kept)
            self._characters -= size

    def records(self) -> list[R]:
        """The sample, in the order in which it arrived."""
        return [record for *_, record in sorted(self._kept, key=lambda kept: kept[1])]


def _size(record: Verdict | Rating) -> int:
    texts: list[str | None] = [record.prompt.transcript(), record.reference]
    if isinstance(record, Rating):
        texts += [record.text, record.reasons]
    else:
        texts += [one.text for one in record.rounds or ()]
        for side in (record.a, record.b):
            texts += [side.response, side.derived_prompt, side.derived_response]
    return _RECORD_OVERHEAD + sum(len(text or "") for text in texts)
