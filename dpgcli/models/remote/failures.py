"""What a failed attempt means: wait and retry, change a setting, fail the row or stop the run."""

import contextlib
import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from enum import Enum, auto

from dpgcli.models.remote.completion import ErrorResponse, Malformed
from dpgcli.records import Json


class Kind(Enum):
    TRANSIENT = auto()
    UNREACHABLE = auto()
    THROTTLED = auto()
    ADAPTED = auto()  # our settings have changed, so the next attempt differs
    EMPTY = auto()
    TOO_LONG = auto()
    MODERATED = auto()
    REFUSED = auto()
    KEY = auto()
    QUOTA = auto()
    MODEL = auto()


class Failure(Exception):
    def __init__(
        self,
        kind: Kind,
        message: str,
        status: int | None = None,
        retry_after: float = 0.0,
        billed: bool = True,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.status = status
        self.retry_after = retry_after
        self.billed = billed  # whether the attempt may have been paid for


# An error's `code`, `type` or `status`, and the reasons in its details.
_KIND_OF_CODE = {
    **dict.fromkeys(("insufficient_quota", "billing_hard_limit_reached", "billing_error"), Kind.QUOTA),
    **dict.fromkeys(("invalid_api_key", "authentication_error", "api_key_invalid"), Kind.KEY),
    **dict.fromkeys(("context_length_exceeded", "exceed_context_size_error"), Kind.TOO_LONG),
    **dict.fromkeys(("content_filter", "content_policy_violation", "invalid_prompt"), Kind.MODERATED),
    "model_not_found": Kind.MODEL,
}
_KIND_OF_STATUS = {
    401: Kind.KEY,
    403: Kind.KEY,
    402: Kind.QUOTA,
    404: Kind.MODEL,
    405: Kind.MODEL,
    413: Kind.TOO_LONG,
    429: Kind.THROTTLED,
    529: Kind.THROTTLED,
    408: Kind.TRANSIENT,
    409: Kind.TRANSIENT,
    425: Kind.TRANSIENT,
}
# The last resort, for a status that says only that the request was refused.
_KIND_OF_WORDING = {
    r"context.?(length|window|size)|too (long|large)|max_new_tokens": Kind.TOO_LONG,
    r"moderation|flagged|content.?(policy|filter)": Kind.MODERATED,
    r"credit balance|insufficient (balance|credits)": Kind.QUOTA,
    r"api.?key.{0,12}(invalid|not valid|required|must be set)|(missing|invalid) .{0,20}api.?key": Kind.KEY,
    r"(unknown|invalid|no such|not a valid) model|model\b.{0,80}(not found|does not exist)": Kind.MODEL,
}
_UNREACHABLE = re.compile("cannot connect to host|connection refused|all connection attempts failed", re.I)


def classify(error: Exception) -> Failure:
    if isinstance(error, ErrorResponse):
        return _classify_response(error)
    if isinstance(error, Malformed):
        return Failure(Kind.TRANSIENT, str(error))
    # No response came. The connection failed, or LiteLLM refused the request by itself.
    text = re.sub(
        r"^(litellm\.\w+: )+", "", f"{error} {error.__cause__ or ''}".partition("Traceback (most")[0]
    )
    if unreachable := _UNREACHABLE.search(text):
        return Failure(Kind.UNREACHABLE, text[unreachable.start() :].strip(), billed=False)
    status = getattr(error, "status_code", None)
    if isinstance(status, int) and status < 500:
        return _classify_response(ErrorResponse(status, text.strip()))
    return Failure(Kind.TRANSIENT, text.strip() or type(error).__name__)


def _classify_response(response: ErrorResponse) -> Failure:
    body = response.body[0] if isinstance(response.body, list) and response.body else response.body
    body = body.get("error") or body if isinstance(body, dict) else body
    fields: Json = body if isinstance(body, dict) else {"message": body}
    details = fields.get("details")
    details = [detail for detail in details if isinstance(detail, dict)] if isinstance(details, list) else []
    codes = [*map(fields.get, ("code", "type", "status")), *(detail.get("reason") for detail in details)]
    status = response.status
    if status == 200:
        stated = (int(str(code)) for code in codes if re.fullmatch(r"[45]\d\d", str(code)))
        status = next(stated, 400 if "invalid_request_error" in codes else 502)
    text = str(fields.get("message") or fields)
    if isinstance(code := fields.get("code"), str) and code not in text:
        text = f"{text} ({code})"
    kind = next(filter(None, (_KIND_OF_CODE.get(str(code).lower()) for code in codes)), None)
    if "PerDay" in json.dumps([detail.get("violations") for detail in details]):  # Google's daily quota
        kind = Kind.QUOTA
    if isinstance(fields.get("metadata"), dict) and {"reasons", "flagged_input", "patterns"} & set(
        fields["metadata"]
    ):
        kind = Kind.MODERATED  # OpenRouter's refusal of one prompt
    if not kind and status in (400, 403, 422, 500):
        kind = next((kind for words, kind in _KIND_OF_WORDING.items() if re.search(words, text, re.I)), None)
    kind = kind or _KIND_OF_STATUS.get(status) or (Kind.TRANSIENT if status >= 500 else Kind.REFUSED)
    wait = _retry_after(response.headers, details)
    return Failure(kind, f"HTTP {status}: {text}", status, wait, billed=response.status == 200)


def _retry_after(headers: Mapping[str, str], details: list[Json]) -> float:
    with contextlib.suppress(ValueError):
        return max(0.0, float(headers.get("retry-after-ms", "")) / 1000)
    delays = (str(detail["retryDelay"]).removesuffix("s") for detail in details if "retryDelay" in detail)
    value = headers.get("retry-after") or next(delays, "")
    with contextlib.suppress(ValueError):
        return max(0.0, float(value))
    with contextlib.suppress(ValueError):
        return max(0.0, float(parsedate_to_datetime(value).timestamp()) - time.time())
    return 0.0
