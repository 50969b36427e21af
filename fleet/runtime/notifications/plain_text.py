"""Quoting a model's text so that no chat or mail program finds a mention, a link or markup in it.

Each service has its own escapes, Apprise applies only some, and a webhook may lead anywhere. So the
characters that mean something in any of them are replaced with ones that look alike and mean nothing.
"""

import re

from fleet.store.secrets import Secrets
from fleet.types.text import short

_LOOK_ALIKES = str.maketrans(
    {
        "@": "(at)",
        "<": "‹",
        ">": "›",
        "[": "(",
        "]": ")",
        "*": "∗",
        "`": "'",
        "~": "∼",
        "|": "¦",
        "#": "♯",
        "\\": "∖",
        "“": '"',
        "”": '"',
    }
)
# These mean something only in certain places, and are common elsewhere.
_IN_CONTEXT = (
    (re.compile(r"(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])"), "ˍ"),  # emphasis
    (re.compile(r"&(?=\w+;)"), "(&)"),  # an HTML entity
    (re.compile(r":(?=//|[A-Za-z+-][\w+-]*:)|(?<=mailto):", re.IGNORECASE), "(:)"),  # a link or an emoji
    (re.compile(r"\.(?=[A-Za-z]{2,}[/?])|(?<=\bwww)\.", re.IGNORECASE), "(.)"),  # a link with no scheme
)


def plain(text: str, secrets: Secrets, width: int) -> str:
    """Return the text in quotes that it cannot close, on one line and cut to `width` characters."""
    line = short(secrets.redact(text), width)
    line = "".join(each if each.isprintable() else "�" for each in line).translate(_LOOK_ALIKES)
    for pattern, replacement in _IN_CONTEXT:
        line = pattern.sub(replacement, line)
    return f"“{short(line, width)}”"
