"""The `max_tokens` that Fleet sends for a model whose settings give none."""

import re

from fleet.models.errors import ErrorKind, RequestError
from fleet.types.messages import Json, ModelSpec

SETTINGS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# Anthropic requires a limit, and counts thinking in it. The others stop at 2,048 or 4,096 unless given one.
_DEFAULTS = {"anthropic": 32_000, "bedrock": 16_000, "fireworks": 16_000, "together": 16_000}
_LEAST_AFTER_A_CUT, _MOST, _LEAST = 16_000, 128_000, 2_000
_MENTIONS_LIMIT = re.compile(
    r"(?i)max_?(new_|completion_|output_?)?tokens|in the (completion|output)|(output|maximum) tokens"
)


def first_limit(spec: ModelSpec) -> int | None:
    """Return the initial limit on a reply: the user's, or Fleet's default for a provider that needs one."""
    given = (spec.settings.get(name) for name in SETTINGS)
    usable = (each for each in given if isinstance(each, int) and each > 0)
    return next(usable, _DEFAULTS.get(spec.provider or ""))


class ReplyLimit:
    """A model's current `max_tokens`.

    It rises when a reply is truncated, and falls when the server rejects it. A limit that the user set is
    never changed.
    """

    def __init__(self, spec: ModelSpec) -> None:
        self._fixed = any(name in spec.settings for name in SETTINGS)
        self.tokens = None if self._fixed else first_limit(spec)

    def raise_after_cut(self, sent: int | None, written: int) -> None:
        """Raise the limit after a reply was truncated at `written` tokens."""
        if not self._fixed:
            wanted = max(_LEAST_AFTER_A_CUT, 2 * (sent or written), self.tokens or 0)
            self.tokens = min(wanted, _MOST)

    def lowered(self, sent: int | None, error: RequestError) -> int | None:
        """Return the limit to try after an error. It is `sent` again if the limit did not cause the error."""
        blamed = error.kind in (ErrorKind.REJECTED, ErrorKind.OVERFLOW) and _MENTIONS_LIMIT.search(str(error))
        if not (sent and blamed) or "budget_tokens" in str(error):  # That error asks for a higher limit.
            return sent
        lower = sent // 2 if sent // 2 >= _LEAST else None
        if (
            error.kind is ErrorKind.REJECTED
        ):  # After an overflow, keep the limit for later calls: a shorter prompt may leave room for it.
            self.tokens = lower
        return lower


def limit_setting(tokens: int | None) -> Json:
    return {"max_tokens": tokens} if tokens else {}
