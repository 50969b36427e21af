"""Filling in a `run` command so that no value is ever read as shell code.

A value that is not a plain word goes into a variable, and the command gets a reference to it. Quoting it in
place would not be safe inside the author's own quotes, a comment or a here-document.
"""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from fleet.contracts.graph import Template
from fleet.folders.graph.templates import as_text, fill, shown

_TOKEN = re.compile(r"""\0(\d+)\0|\\[^\0]|['"]""")
_REFERENCE = {"": '"${%s}"', '"': "${%s}", "'": "'\"${%s}\"'"}


def fill_command(template: Template, names: Mapping[str, Any]) -> str:
    words: list[str] = []
    settings: list[str] = []
    quote = ""

    def mark(value: Any) -> str:
        """A list is one word for each of its items."""
        found = [as_text(each) for each in value] if isinstance(value, list) else [shown(value)]
        words.extend(found)
        return " ".join(f"\0{index}\0" for index in range(len(words) - len(found), len(words)))

    def put(token: re.Match[str]) -> str:
        nonlocal quote
        if token[1] is None:
            if quote and (token[0] == quote or (quote == "'" and token[0] == "\\'")):
                quote = ""
            elif not quote and len(token[0]) == 1:
                quote = token[0]
            return token[0]
        word = words[int(token[1])]
        if shlex.quote(word) == word:
            return word
        variable = f"value{len(settings) + 1}"
        settings.append(f"{variable}={shlex.quote(word)}; ")
        return _REFERENCE[quote] % variable

    command = _TOKEN.sub(put, fill(template, names, mark))
    return "".join(settings) + command
