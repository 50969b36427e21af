"""The tools that any policy can grant. Their docstrings are what a model reads."""

from collections.abc import Callable, Mapping
from typing import Any

from fleet.tools.built_in.bash import bash
from fleet.tools.built_in.file_search import glob, grep
from fleet.tools.built_in.files import edit_file, read_file, write_file
from fleet.tools.built_in.git import git
from fleet.tools.built_in.parking import list_parked, park_item
from fleet.tools.built_in.skills import load_skill
from fleet.tools.built_in.web_fetch import web_fetch
from fleet.tools.built_in.web_search import web_search

__all__ = ["BUILT_IN", "bash", "load_skill"]

_FILES = (read_file, write_file, edit_file, glob, grep)
_OTHERS = (git, bash, web_fetch, web_search, list_parked, park_item)
BUILT_IN: Mapping[str, Callable[..., Any]] = {tool.__name__: tool for tool in (*_FILES, *_OTHERS)}
