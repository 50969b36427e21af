"""An agent's instructions file: which part of it may change, and how a new text is written into it."""

import codecs
import difflib
import re
import stat
from dataclasses import dataclass, replace
from pathlib import Path

from fleet.config.instructions import description_from, instruction_files, rendered_from
from fleet.parsing.front_matter import FRONT_MATTER
from fleet.parsing.source import encoding_of
from fleet.store.disk import write_atomically, writing
from fleet.store.secrets import Secrets
from fleet.types.agent import Agent
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.work import FileChange, FileState
from fleet.workspace.blobs import blob_name
from fleet.workspace.diff import patch_file

# A brace that would start a Jinja expression, statement or comment.
_TEMPLATE_CODE = re.compile(r"\{(?=[{%#])")
_LITERAL_BRACE = '{{ "{" }}'
_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True, slots=True)
class InstructionsFile:
    """The file as it was read.

    `text` may change, and `fixed` comes before it and stays. In instructions.md, `fixed` is the front matter.
    In a template it is everything, since a rewrite would lose the variables and includes, so a text is only
    added at the end.
    """

    path: Path
    content: bytes
    is_template: bool
    fixed: str
    text: str

    @classmethod
    def of(cls, agent: Agent, home: HomeConfig) -> "InstructionsFile":
        """Read an agent's file. Raises `FleetError` if a change to it would change another agent too."""
        own, *_ = instruction_files(agent, home)
        path = own.resolve()
        for other in home.agents.values():
            if other is not agent and path in map(Path.resolve, instruction_files(other, home)):
                raise FleetError(
                    f"{other.name} uses the instructions of {agent.name} too, and would change with them. "
                    "Move the shared text to a file of its own, and include that in both."
                )
        content = path.read_bytes()
        whole = _as_text(content)
        if own.suffix.lower() == ".j2":
            return cls(path, content, True, f"{whole.rstrip()}\n\n", "")
        front = re.match(rf"(?:{FRONT_MATTER.pattern})-+\s*", whole, FRONT_MATTER.flags)
        fixed = front[0] if front else ""
        text = whole.removeprefix(fixed).strip()
        return cls(path, content, False, fixed if text else f"{fixed.rstrip()}\n", text)

    def source_with(self, text: str) -> str:
        """Return the file's text with `text` in it. In a template, nothing in `text` is read as code."""
        if text == self.text:
            return _as_text(self.content)
        return f"{self.fixed}{_TEMPLATE_CODE.sub(_LITERAL_BRACE, text) if self.is_template else text}\n"

    def content_with(self, text: str) -> bytes:
        """Return the file's bytes with `text` in it, in the same encoding and with the same line ends."""
        encoding = _exact_encoding(self.content)
        old = self.content.decode(encoding)
        line_end = found[0] if (found := _LINE_END.search(old)) else "\n"
        mark = "\ufeff" if old.startswith("\ufeff") else ""
        return (mark + self.source_with(text).replace("\n", line_end)).encode(encoding)

    def agent_with(self, text: str, agent: Agent, home: HomeConfig) -> Agent:
        """Return the agent as it would load if the file held this text."""
        source = self.source_with(text)
        instructions = rendered_from(source, agent, home) if self.is_template else source.strip()
        implied = agent.description == description_from(agent.instructions)
        description = description_from(instructions) if implied else agent.description
        return replace(agent, instructions=instructions, description=description)

    def diff(self, text: str, label: str) -> str:
        """Return the change as a diff for reading."""
        old, new = (self.source_with(each).splitlines() for each in (self.text, text))
        return "\n".join(difflib.unified_diff(old, new, f"a/{label}", f"b/{label}", lineterm=""))

    def patch(self, text: str, home: Path, keys: Secrets) -> bytes:
        """Return the change for `git apply`. Its path starts at the top of the repository, or at the home."""
        top = home if self.path.is_relative_to(home) else self.path.parent
        contents = {blob_name(each): each for each in (self.content, self.content_with(text))}
        before, after = (FileState(name, "file") for name in contents)
        change = FileChange(self.path.relative_to(top).as_posix(), before, after)
        return patch_file((change,), top, lambda state: contents[state.blob], keys)

    def write(self, text: str) -> bool:
        """Put the text in the file. Return False, and write nothing, if the file has changed meanwhile."""
        with writing(self.path):
            if not self.path.is_file() or self.path.read_bytes() != self.content:
                return False
            mode = stat.S_IMODE(self.path.stat().st_mode)
            write_atomically(self.path, self.content_with(text))
            self.path.chmod(mode)
        return True


def _exact_encoding(content: bytes) -> str:
    """Return an encoding that keeps the file's byte order, and reads its byte order mark as a character."""
    encoding = encoding_of(content)
    if encoding in ("utf-16", "utf-32"):
        return f"{encoding}-{'le' if content.startswith(codecs.BOM_UTF16_LE) else 'be'}"
    return encoding


def _as_text(content: bytes) -> str:
    return _LINE_END.sub("\n", content.decode(_exact_encoding(content)).lstrip("\ufeff"))
