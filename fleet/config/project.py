"""The parser of the `project` setting in `fleet.yaml`."""

import os
import re

from fleet.parsing.parsers import (
    COMMAND_LINE,
    TRIMMED,
    VERBATIM,
    list_of,
    mapping_of,
    names_of,
    optional,
    record,
    short_or_long,
)
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.project import Project

_SET_BY_THE_SANDBOX = ("HOME", "PATH", "TMPDIR")


def _path(text: str, node: YamlNode) -> str:
    if "\0" in text or re.search(r"[*$]", text):
        raise node.expected("the path of one file or folder, with no wildcard or variable")
    if os.path.normpath(os.path.expanduser(text)) in ("/", os.path.expanduser("~")):
        raise node.error(f'"{text}" would show your keys to every command; name the folders in it instead')
    return text


def _name(name: str, node: YamlNode) -> str:
    # The text is not shown, since it may be a value that was pasted by mistake.
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise node.error("this is not a variable's name; write NAME, or NAME=value")
    if name in _SET_BY_THE_SANDBOX:
        raise node.error(f"the sandbox sets {name} itself; to reach a program or a folder, add it to `read`")
    return name


def _variable(text: str, node: YamlNode) -> tuple[str, str | None]:
    name, has_value, value = text.partition("=")
    return _name(name, node), value if has_value else None


_ENV = short_or_long(
    names_of(TRIMMED.then(_variable)).then(lambda pairs, _: dict(pairs)),
    mapping_of(optional(VERBATIM)).then(
        lambda values, node: {_name(name, node): value for name, value in values.items()}
    ),
)

PROJECT = record(
    {
        "test": optional(COMMAND_LINE).about("What `tests_pass: auto` runs. Default: found from the files."),
        "read": list_of(TRIMMED.then(_path)).about("More files and folders that commands may read."),
        "env": _ENV.about("Variables that commands get: NAME passes yours on, and NAME=value sets one."),
    }
).then(lambda fields, _: Project(**fields))
