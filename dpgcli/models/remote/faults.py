"""What a failed attempt means: wait and retry, change a setting, fail the row or stop the run."""

import contextlib
import re
import time
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

import openai

from dpgcli.models.remote.wire import Malformed


class Kind(Enum):
    TRANSIENT = auto()
    UNREACHABLE = auto()
    THROTTLED = auto()
    ADAPTED = auto()  # our settings have changed, so the next attempt differs
    EMPTY = auto()
    TOO_LONG = auto()
    REFUSED = auto()
    KEY = auto()
    QUOTA = auto()
    MODEL = auto()


class Fault(Exception):
    def __init__(self, kind: Kind, message: str, retry_after: float = 0.0, unbilled: bool = False) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        self.unbilled = unbilled


def _pattern(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases), re.IGNORECASE)


# Providers and LiteLLM disagree on status codes, so what the message says counts first.
_QUOTA = _pattern(
    "insufficient_quota", "credit balance", "insufficient (balance|credits)", "billing_hard_limit"
)
_KEY = _pattern(
    r"api.?key.{0,12}(invalid|not valid|required|must be set)", r"(missing|invalid) .{0,20}api.?key"
)
_MODEL = _pattern(
    "model_not_found",
    "LLM Provider NOT provided",
    r"(unknown|invalid|no such) model",
    r"model\b.{0,80}(not found|does not exist)",
    "not a valid model",
)
_TOO_LONG = _pattern("context.?(length|window|size)", "(prompt|input|request) (is )?too (long|large)")
_MODERATED = _pattern("moderation", "flagged", "content.?(policy|filter)")
_UNREACHABLE = _pattern("cannot connect to host", "connection refused", "all connection attempts failed")


def classify(error: Exception) -> Fault:
    if isinstance(error, Malformed):
        return Fault(Kind.TRANSIENT, str(error))
    status = getattr(error, "status_code", None)
    if isinstance(error, openai.APIConnectionError) or not isinstance(status, int):
        status = None
    text = f"{error} {error.__cause__ or ''}".strip() if status is None else str(error)
    # The SDK's message is only the body's "message" field, which some servers do not have.
    code, body = getattr(error, "code", None), getattr(error, "body", None)
    text = str(body) if body and re.fullmatch(r"Error code: \d+", text) else text
    text = f"{text} ({code})" if isinstance(code, str) and code not in text else text
    text = re.sub(r"^(Error code: \d+ - |(litellm\.\w+: )+)", "", text.partition("Traceback (most")[0])
    if unreachable := _UNREACHABLE.search(text):
        return Fault(Kind.UNREACHABLE, text[unreachable.start() :], unbilled=True)
    message = f"HTTP {status}: {text}" if status else text or type(error).__name__
    # An error status is not billed. A dropped connection, which LiteLLM reports as 500, may be.
    answered = status is not None and (status < 500 or _headers(error) is not None)
    return Fault(_kind(status, text), message, _retry_after(error), unbilled=answered)


def _kind(status: int | None, text: str) -> Kind:
    if status == 402 or _QUOTA.search(text):
        return Kind.QUOTA
    if status == 401 or (status == 403 and not _MODERATED.search(text)) or _KEY.search(text):
        return Kind.KEY
    if status == 413 or (status != 429 and _TOO_LONG.search(text)):
        return Kind.TOO_LONG
    if status in (404, 405) or _MODEL.search(text):
        return Kind.MODEL
    if status in (429, 529):
        return Kind.THROTTLED
    if status is None or status >= 500 or status in (408, 409, 425):
        return Kind.TRANSIENT
    return Kind.REFUSED


def _headers(error: Exception) -> Any:
    response = getattr(error, "response", None)
    return getattr(error, "litellm_response_headers", None) or getattr(response, "headers", None) or None


def _retry_after(error: Exception) -> float:
    headers = _headers(error) or {}
    with contextlib.suppress(ValueError):
        return max(0.0, float(headers.get("retry-after-ms", "")) / 1000)
    value = headers.get("retry-after", "")
    with contextlib.suppress(ValueError):
        return max(0.0, float(value))
    with contextlib.suppress(ValueError):
        return max(0.0, float(parsedate_to_datetime(value).timestamp()) - time.time())
    return 0.0
