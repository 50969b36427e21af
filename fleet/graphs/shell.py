"""Filling in a `run` command so that no value is ever read as shell code.

A value that is not a plain word goes into a variable, and the command gets a reference to it. So a misreading
of the author's quotes can garble a value, but never run it.
"""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from fleet.graphs.spec import Template
from fleet.graphs.templates import as_text, display, fill
from fleet.types.errors import Reason, Stop

_TOKEN = re.compile(
    r"""\0(?P<value>\d+)\0 | \\[^\0] | \$?\( | ['")\n] | (?<![^\s;])\#
    | (?<!<)(?=<<-?[ \t]*(?P<quoted>['"\\]?)(?P<end>[A-Za-z_][\w-]*))<<""",
    re.VERBOSE,
)
_HEREDOC, _QUOTED_HEREDOC = "<<", "<<'"
_CLOSES = {"'": ("'", "\\'"), '"': ('"',), "#": ("\n",), "(": (")",)}
_REFERENCE = {'"': "${%s}", "'": "'\"${%s}\"'", _HEREDOC: "${%s}"}
VALUE_IN_QUOTED_HEREDOC = "a quoted here-document cannot hold a value; write <<EOF with no quotes around EOF"


def fill_command(template: Template, variables: Mapping[str, Any]) -> str:
    """Return the command with its values filled in, preceded by the variables that hold them."""
    words: list[str] = []

    def mark(value: Any) -> str:
        """Return a placeholder for a value. A list gets one for each of its items."""
        found = [as_text(each) for each in value] if isinstance(value, list) else [display(value)]
        words.extend(found)
        return " ".join(f"\0{index}\0" for index in range(len(words) - len(found), len(words)))

    marked = fill(template, variables, mark)
    assignments: list[str] = []
    command, copied = "", 0
    for token, inside in _placeholders(marked):
        word = words[int(token["value"])]
        if inside == _QUOTED_HEREDOC:
            raise Stop(Reason.AGENT_ERROR, f"In its command, {VALUE_IN_QUOTED_HEREDOC}.")
        # Even a plain word could end a here-document.
        if shlex.quote(word) != word or inside == _HEREDOC:
            variable = f"value{len(assignments) + 1}"
            assignments.append(f"{variable}={shlex.quote(word)}; ")
            word = _REFERENCE.get(inside, '"${%s}"') % variable
        command, copied = command + marked[copied : token.start()] + word, token.end()
    return "".join(assignments) + command + marked[copied:]


def has_value_in_quoted_heredoc(template: Template) -> bool:
    marked = re.sub(r"\{\{.*?\}\}", "\0" + "0\0", template.text, flags=re.DOTALL)
    return any(inside == _QUOTED_HEREDOC for _, inside in _placeholders(marked))


def _placeholders(marked: str) -> Iterator[tuple[re.Match[str], str]]:
    """Yield each placeholder and what encloses it: quotes, a comment, brackets, a here-document or none."""
    opened = [""]
    document: re.Match[str] | None = None
    for token in _TOKEN.finditer(marked):
        text, inside = token[0], opened[-1]
        if token["value"]:
            yield token, inside
        elif text in _CLOSES.get(inside, ()):
            opened.pop()
        elif inside in ("", "(") and token["end"]:
            document = token
        elif _opens(text, inside):
            opened.append(text[-1])
        if text == "\n" and document and opened[-1] not in ("'", '"'):
            if opened[-1] not in (_HEREDOC, _QUOTED_HEREDOC):
                opened.append(_QUOTED_HEREDOC if document["quoted"] else _HEREDOC)
            if marked[token.end() :].partition("\n")[0].strip() == document["end"]:
                opened.pop()
                document = None


def _opens(text: str, inside: str) -> bool:
    """Whether a token starts quotes, a comment or brackets. In double quotes only `$(` does."""
    if inside == '"':
        return text == "$("
    return inside in ("", "(") and text[-1] in _CLOSES and text[0] != "\\"
