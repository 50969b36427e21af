"""Linting GDScript with gdtoolkit."""

import threading
from collections.abc import Iterator
from importlib import metadata
from typing import Any

import yaml
from project import Finding, Project

from fleet import ToolError

_parser = threading.Lock()  # gdtoolkit has one parser, which keeps state while it reads.


def lint(project: Project) -> list[Finding]:
    """A `ToolError` says why the scripts cannot be linted."""
    install = f'Install it beside Fleet: pip install "gdtoolkit=={project.major}.*"'
    try:
        from gdtoolkit.linter import DEFAULT_CONFIG  # type: ignore[import-untyped]
    except ImportError:
        raise ToolError(f"gdtoolkit is missing. {install}") from None
    if not metadata.version("gdtoolkit").startswith(f"{project.major}."):
        raise ToolError(f"Godot {project.major} needs gdtoolkit {project.major}. {install}")
    config = {**DEFAULT_CONFIG, **_config(project)}
    skipped = {"addons", *(config.get("excluded_directories") or ())}
    scripts = [file for file in project.files if file.endswith(".gd") and skipped.isdisjoint(file.split("/"))]
    with _parser:
        return [finding for file in scripts for finding in _problems(project, file, config)]


def _config(project: Project) -> dict[str, Any]:
    for name in "gdlintrc", ".gdlintrc":
        if project.spelling(name) == name:
            try:
                # gdlint's own loader would run any Python that this file names.
                return dict(yaml.safe_load(project.read(name)) or {})
            except (yaml.YAMLError, TypeError, ValueError):
                raise ToolError(f"{name} is not a mapping in plain YAML. Correct it.") from None
    return {}


def _problems(project: Project, file: str, config: dict[str, Any]) -> Iterator[Finding]:
    from gdtoolkit.linter import lint_code
    from lark.exceptions import LarkError

    try:
        for problem in lint_code(project.read(file), config):
            yield Finding(file, int(problem.line), f"{problem.description} ({problem.name})", is_error=False)
    except LarkError as error:
        yield Finding(file, max(getattr(error, "line", 1) or 1, 1), "the script does not parse")
    except Exception as error:  # One script that trips the linter must not hide the others.
        yield Finding(file, 1, f"not linted: {error}", is_error=False)
