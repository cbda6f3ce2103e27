"""Deciding whether a call that has finally failed stops only its row, or the whole run."""

import re

from dpgcli.errors import CallFailed, DpgError, EmptyReply, Refused, RunStopped, TooLong
from dpgcli.models.remote.failures import Failure, Kind

MAX_RETRY_AFTER = 600.0
SAME_ERRORS_TO_STOP = 12
ANY_ERRORS_TO_STOP = 32

# These are about one prompt, so any number of them says nothing of the next.
_ROW_ERRORS = {Kind.EMPTY: EmptyReply, Kind.TOO_LONG: TooLong, Kind.MODERATED: Refused}


class Escalation:
    def __init__(self, model: str, key_variable: str, stop_on_failures: bool) -> None:
        self._model = model
        self._stop_on_failures = stop_on_failures
        self._remedies = {
            Kind.KEY: f"Check {key_variable}, and its access to this model",
            Kind.QUOTA: "The account's quota or credit is spent. Top it up, or wait until it resets",
            Kind.MODEL: "Check the model's name, and the /v1 in a server's URL. A local model is hf:NAME",
        }
        self._has_answered = False
        self._streak: list[str] = []  # the errors since the last success

    def note_success(self) -> None:
        self._has_answered = True
        self._streak.clear()

    def error_for(self, failure: Failure, text: str) -> DpgError:
        message = f"{self._model}: {' '.join(text.split())[:500]}"
        if remedy := self._reason_to_stop(failure, message):
            return RunStopped(f"{message}\n{remedy}", failure.status, failure.retry_after)
        return _ROW_ERRORS.get(failure.kind, CallFailed)(message, failure.status, failure.retry_after)

    def _reason_to_stop(self, failure: Failure, message: str) -> str | None:
        # Once the key has worked, a 403 is about this prompt.
        if failure.kind in self._remedies and not (failure.status == 403 and self._has_answered):
            return self._remedies[failure.kind]
        if failure.retry_after > MAX_RETRY_AFTER:
            return f"The server asks for a wait of {failure.retry_after / 60:,.0f} minutes"
        if failure.kind is Kind.UNREACHABLE and not self._has_answered:
            return "Check the address, and that the server is running"
        if failure.kind in _ROW_ERRORS or not self._stop_on_failures:
            return None
        self._streak.append(re.sub(r"\w*\d\w*", "", message))  # less its request ids and counts
        same = self._streak[-SAME_ERRORS_TO_STOP:].count(self._streak[-1]) == SAME_ERRORS_TO_STOP
        if same or len(self._streak) >= ANY_ERRORS_TO_STOP:
            return f"{len(self._streak)} calls in a row have failed"
        return None
