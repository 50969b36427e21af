"""Classifying a failed model request, the same way for every protocol."""

import re
import time
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from fleet.models.json_text import as_dict, decode, encode
from fleet.types.errors import ModelError
from fleet.types.messages import Json

_LONGEST_READ = 20_000


class ContextOverflow(ModelError):
    """The server says that the prompt does not fit the model's window. A shorter one may."""


class ErrorKind(Enum):
    """Why a request failed, which decides what is done about it."""

    TRANSIENT = auto()  # The same request may work in a while.
    REJECTED = auto()  # The server rejects a part of the request, such as a setting.
    OVERFLOW = auto()  # The prompt is too long.
    MALFORMED = auto()  # The model wrote a tool call that the server could not read.
    REFUSED = auto()  # A content filter blocked the request.
    KEY = auto()  # The key or the credentials were not accepted.
    CREDIT = auto()  # The account has no credit left.
    MISSING = auto()  # There is no such model or URL.
    FATAL = auto()  # Anything else that a retry cannot fix.


class RequestError(Exception):
    """One failed request. Its text may contain the key, so users see it only through `Address`."""

    def __init__(self, kind: ErrorKind, text: str, retry_after: float | None = None) -> None:
        super().__init__(text)
        self.kind = kind
        self.retry_after = retry_after


# Each rule is a kind, the statuses that it applies to, and a pattern for the error's text. The status alone
# is not enough: a lack of credit comes as 400, 402, 403 or 429, and a malformed tool call as 400 or 500.
_MESSAGE_RULES: tuple[tuple[ErrorKind, tuple[int, ...], str], ...] = (
    (
        ErrorKind.MALFORMED,
        (400, 422, 500),
        r"tool_use_failed|json_validate_failed|output_parse_failed|failed to call a function"
        r"|malformed.(tool|function)|pars(e|ing) tool.call|tool call validation failed",
    ),
    (
        ErrorKind.CREDIT,
        (400, 403, 429),
        r"insufficient.(quota|credit|balance|funds)|credit balance|out of credit|billing.hard.limit"
        r"|spending limit|credits? (are |is )?(depleted|exhausted)",
    ),
    (ErrorKind.KEY, (400,), r"api.key.(not.valid|invalid|expired)|(invalid|incorrect).api.key"),
    (
        ErrorKind.OVERFLOW,
        (400, 422, 500),
        r"context.(length|window|size|limit)|(prompt|input) (is )?too long|maximum prompt length"
        r"|input token count|too many tokens|reduce the length|exceeded model token limit",
    ),
    # This one request exceeds the account's limit for a whole minute, so waiting cannot help.
    (ErrorKind.OVERFLOW, (429,), r"request too large"),
    (
        ErrorKind.REFUSED,
        (400, 403, 422, 451),
        r"content.(filter|policy|management|exists risk)|usage polic|moderation|flagged|data_inspection",
    ),
    # A Bedrock role may be allowed to call a model and not to stream from it.
    (ErrorKind.REJECTED, (403,), r"InvokeModelWithResponseStream"),
    (ErrorKind.REJECTED, (404, 500, 501), r"response_format|json_schema|image input"),
    (
        ErrorKind.REJECTED,
        (404, 405, 406, 415, 500, 501),
        r"\bstream(ing|_options)?\b.{,40}(not |un)(supported|implemented|allowed)|streamGenerateContent"
        r"|(support|cannot use).{,40}\bstream",
    ),
)
_BY_STATUS = {
    400: ErrorKind.REJECTED,
    401: ErrorKind.KEY,
    402: ErrorKind.CREDIT,
    403: ErrorKind.KEY,
    404: ErrorKind.MISSING,
    408: ErrorKind.TRANSIENT,
    409: ErrorKind.TRANSIENT,
    413: ErrorKind.OVERFLOW,
    422: ErrorKind.REJECTED,
    425: ErrorKind.TRANSIENT,
    429: ErrorKind.TRANSIENT,
}


def http_error(status: int, body: str, headers: Mapping[str, str]) -> RequestError:
    """Build the error for a failed response, whose body may be any JSON, HTML or empty."""
    try:
        message = _message_in(decode(body))[:_LONGEST_READ]
    except (ValueError, RecursionError):
        message = re.sub(r"(?is)<(style|script)\b.*?</\1>|<[^<>]*>", " ", body[:_LONGEST_READ])
    if "Location" in headers:
        message = f"it redirects to {headers['Location']}; correct the base_url"
    text = f"HTTP {status}: {' '.join(message.split()) or 'no explanation'}"
    return RequestError(_classify(status, text), text, _retry_after(headers, body))


def raise_for_error(body: Json) -> None:
    """Raise `RequestError` if a response body or a stream event has an `error` field."""
    if error := body.get("error"):
        code = str(as_dict(error).get("code"))
        raise http_error(int(code) if len(code) == 3 and code.isdecimal() else 500, encode(error), {})


def _classify(status: int, text: str) -> ErrorKind:
    for kind, statuses, pattern in _MESSAGE_RULES:
        if status in statuses and re.search(pattern, text, re.IGNORECASE):
            return kind
    return _BY_STATUS.get(status, ErrorKind.TRANSIENT if status >= 500 else ErrorKind.FATAL)


def _message_in(value: Any) -> str:
    """Return the human-readable message in an error's JSON."""
    if isinstance(value, list):
        return "; ".join(map(_message_in, value))
    if not isinstance(value, dict):
        return "" if value is None else str(value)
    message = [
        _message_in(value[key]) for key in ("error", "message", "msg", "detail", "raw") if value.get(key)
    ]
    if not message:
        return encode(value) if value else ""
    labels = [_message_in(value[key]) for key in ("code", "param", "loc", "metadata") if value.get(key)]
    return " ".join(message) + (f" ({', '.join(labels)})" if labels else "")


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    """Return how many seconds the server asks us to wait. Google says so in the body, not in a header."""
    in_body = re.search(r'"retryDelay":\s*"([\d.]+)s"', body)
    value = headers.get("Retry-After") or (in_body[1] if in_body else "")
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    from email.utils import parsedate_to_datetime

    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None
