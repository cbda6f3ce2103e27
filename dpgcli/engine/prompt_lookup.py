"""Guessing a sequence's next tokens from its own earlier text (prompt lookup decoding).

A step checks the guesses beside the token that it has to compute anyway, and keeps those that the
model would have chosen. So drafts change the speed, and never the output.
"""

from dpgcli.engine.job import Job

LONGEST_MATCH = 4  # tokens
SHORT_DRAFT = 3  # after a match shorter than that, later guesses are seldom right


class Drafter:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._text: list[int] = []
        self._follower: dict[tuple[int, ...], int] = {}  # each run of tokens to the token that last followed

    def draft(self, most: int) -> list[int]:
        """Up to `most` tokens that continue the sequence as its earlier text went on."""
        for token in (self._job.prompt + self._job.tokens)[len(self._text) :]:
            self._follower.update(dict.fromkeys(_endings(self._text), token))
            self._text.append(token)
        recent, drafted = self._text[-LONGEST_MATCH:], list[int]()
        if tuple(recent) not in self._follower:
            most = min(most, SHORT_DRAFT)
        while len(drafted) < most:
            match = next((run for run in _endings(recent + drafted) if run in self._follower), None)
            if match is None:
                break
            drafted.append(self._follower[match])
        return drafted


def _endings(tokens: list[int]) -> list[tuple[int, ...]]:
    return [tuple(tokens[-size:]) for size in range(min(LONGEST_MATCH, len(tokens)), 0, -1)]
