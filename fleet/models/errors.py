"""What a failed model call means, whichever protocol it came through."""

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
    TRANSIENT = auto()  # The same request may work in a while.
    REJECTED = auto()  # The server dislikes something in the request.
    OVERFLOW = auto()
    MALFORMED = auto()  # The model wrote a tool call that the server could not read.
    REFUSED = auto()  # On content grounds.
    KEY = auto()
    CREDIT = auto()
    MISSING = auto()
    FATAL = auto()


class RequestError(Exception):
    """One failed try. Its text may echo the key, so only `Address.error` turns it into words for the user."""

    def __init__(self, kind: ErrorKind, text: str, retry_after: float | None = None) -> None:
        super().__init__(text)
        self.kind = kind
        self.retry_after = retry_after


# Statuses alone mislead: no credit comes as 400, 402, 403 or 429, and a model's slip as 400 or 500.
_SIGNS: tuple[tuple[ErrorKind, tuple[int, ...], str], ...] = (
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
    # One request is over the account's limit for a whole minute, so no wait can help.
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
    """Read an error response, whose body may be JSON of any shape, HTML or nothing."""
    try:
        said = _words_in(decode(body))[:_LONGEST_READ]
    except (ValueError, RecursionError):
        said = re.sub(r"(?is)<(style|script)\b.*?</\1>|<[^<>]*>", " ", body[:_LONGEST_READ])
    if "Location" in headers:
        said = f"it redirects to {headers['Location']}; correct the base_url"
    text = f"HTTP {status}: {' '.join(said.split()) or 'no explanation'}"
    return RequestError(_kind(status, text), text, _retry_after(headers, body))


def raise_for_error(body: Json) -> None:
    if error := body.get("error"):
        code = str(as_dict(error).get("code"))
        raise http_error(int(code) if len(code) == 3 and code.isdecimal() else 500, encode(error), {})


def _kind(status: int, text: str) -> ErrorKind:
    for kind, statuses, sign in _SIGNS:
        if status in statuses and re.search(sign, text, re.IGNORECASE):
            return kind
    return _BY_STATUS.get(status, ErrorKind.TRANSIENT if status >= 500 else ErrorKind.FATAL)


def _words_in(value: Any) -> str:
    if isinstance(value, list):
        return "; ".join(map(_words_in, value))
    if not isinstance(value, dict):
        return "" if value is None else str(value)
    said = [_words_in(value[key]) for key in ("error", "message", "msg", "detail", "raw") if value.get(key)]
    if not said:
        return encode(value) if value else ""
    labels = [_words_in(value[key]) for key in ("code", "param", "loc", "metadata") if value.get(key)]
    return " ".join(said) + (f" ({', '.join(labels)})" if labels else "")


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    """In seconds. Google puts it in the body."""
    in_body = re.search(r'"retryDelay":\s*"([\d.]+)s"', body)
    value = headers.get("Retry-After") or (in_body[1] if in_body else "")
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    from email.utils import parsedate_to_datetime

    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None
