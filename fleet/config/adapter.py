"""Loading `evals/adapter.yaml`, which has another tool score the folder."""

import contextlib
from dataclasses import dataclass

from fleet.parsing.layout import find_files, has_adapter, names_in
from fleet.parsing.parsers import COMMAND_LINE, POSITIVE, TRIMMED, choice, optional, record
from fleet.parsing.source import Invalid, SourceFile
from fleet.parsing.yaml_nodes import YamlNode, read_yaml


@dataclass(frozen=True, slots=True)
class Adapter:
    """The command that scores a folder, and the format of its report.

    `output` is the report's file, relative to the agent's folder. Without it, the report is on stdout.
    """

    command: str
    format: str
    output: str | None = None
    timeout: float = 600


def _without_nul(text: str, node: YamlNode) -> str:
    if "\0" in text:
        raise node.error("remove the control character U+0000")
    return text


ADAPTER_FILE = record(
    {
        "command": COMMAND_LINE.then(_without_nul).about("A shell command. It runs in the agent's folder."),
        "format": choice("format", ("eve", "junit", "promptfoo")).about("The kind of report that it gives."),
        "output": optional(TRIMMED.then(_without_nul)).about(
            "The file that the command writes its report to. Default: stdout."
        ),
        "timeout": POSITIVE.about("Seconds until the command is ended. Default: 600."),
    },
    required=("command", "format"),
)


def read_adapter(folder: SourceFile) -> Adapter | None:
    """Return the folder's adapter, or None if it has none or an error was recorded on `folder`."""
    if not has_adapter(folder.path):
        return None
    before, evals = folder.errors, names_in(folder.path)["evals"]
    if file := find_files(folder.at(evals), ["adapter.yaml"]).get("adapter.yaml"):
        with contextlib.suppress(Invalid):
            adapter = Adapter(**ADAPTER_FILE.read(read_yaml(file)))
            return adapter if folder.errors == before else None
    return None
