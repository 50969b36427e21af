"""Finding out, without loading an agent, whether its files declare something that every run must protect.

A run skips the folders that it cannot reach. But every run redacts the keys that any agent names, and keeps
agents from writing to the scripts and checks that any agent uses. A folder that declares one is not skipped.
"""

import os
from dataclasses import replace
from pathlib import Path

from fleet.parsing.layout import DEFINING_FILES, names_in
from fleet.parsing.names import fold
from fleet.parsing.source import Invalid, SourceFile
from fleet.parsing.yaml_nodes import YamlNode, read_yaml

# The settings under which a key, a key's variable or a server's script is given.
_PROTECTED_SETTINGS = frozenset({"api_key_env", "extra_headers", "mcp", "remote"})


def folder_needs_protection(folder: SourceFile) -> bool:
    """Return whether any YAML file of an agent's folder needs protection."""
    files = (path for name, path in names_in(folder.path).items() if name in DEFINING_FILES)
    return any(file_needs_protection(folder.at(path)) for path in files if path.suffix.lower()[:2] == ".y")


def file_needs_protection(file: SourceFile) -> bool:
    """Return whether a YAML file may name a key, a server or a file outside `agents/`.

    A file that is not valid YAML may name anything, so it counts.
    """
    try:
        return _needs_protection(read_yaml(replace(file, problems=[], opened=set())))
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
