"""Finding out, without loading an agent, whether its files declare something that every run must protect.

A run skips the folders that it cannot reach. But every run redacts the keys that any agent names, and keeps
agents from writing to the scripts and checks that any agent uses. A folder that declares one is not skipped.
"""

import os
import re
from dataclasses import replace
from pathlib import Path

from fleet.parsing.layout import DEFINING_FILES, names_in
from fleet.parsing.names import fold
from fleet.parsing.source import Invalid, SourceFile
from fleet.parsing.yaml_nodes import YamlNode, read_yaml

# The settings under which a key, a key's variable or a server's script is given.
_PROTECTED_SETTINGS = frozenset({"api_key_env", "extra_headers", "mcp", "remote"})
# Text that any such setting or path must contain. A backslash may be an escape that hides one.
_WORTH_PARSING = re.compile("|".join([*_PROTECTED_SETTINGS, r"\.\./", r"\\", r"""(?<![^\s"'\[{,:])/"""]))
_COMMENT_LINE = re.compile(r"^ *#.*", re.MULTILINE)


def folder_needs_protection(folder: SourceFile) -> bool:
    """Return whether any YAML file of an agent's folder needs protection."""
    files = (path for name, path in names_in(folder.path).items() if name in DEFINING_FILES)
    return any(file_needs_protection(folder.at(path)) for path in files if path.suffix.lower()[:2] == ".y")


def file_needs_protection(file: SourceFile) -> bool:
    """Return whether a YAML file may name a key, a server or a file outside `agents/`.

    Most files are ruled out without parsing. Of the others, one that cannot be read or parsed counts.
    """
    file = replace(file, problems=[], opened=set())
    try:
        text = file.read_text()
        if not _WORTH_PARSING.search(fold(_COMMENT_LINE.sub("", text))):
            return False
        return _needs_protection(read_yaml(file, text))
    except Invalid:
        return True


def _needs_protection(node: YamlNode) -> bool:
    if isinstance(node.value, dict):
        has_setting = not _PROTECTED_SETTINGS.isdisjoint(map(fold, node.value))
        return has_setting or any(map(_needs_protection, node.value.values()))
    if isinstance(node.value, list):
        return any(map(_needs_protection, node.value))
    text = node.value.strip().replace("\\", "/")
    if not text.startswith("/") and "../" not in text:
        return False
    # A function is named as `file.py:name`.
    paths = (node.source.base / name for name in (text, text.rpartition(":")[0].strip()))
    agents = node.source.home / "agents"
    return any(
        os.path.isfile(path) and not Path(os.path.normpath(path)).is_relative_to(agents) for path in paths
    )
