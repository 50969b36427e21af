"""Keeping a home in `.fleet/` away from the project's test runners, linters and packaging.

Most tools skip a hidden folder. For the others, Fleet writes files of its own, and never edits the project's.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

from fleet.parsing.fingerprint import LINT_HEADER

HIDDEN_HOME = ".fleet"

_MARKERS = {
    ".ruff.toml": '# Keeps Ruff out of this folder.\nexclude = ["*"]\n',
    ".ignore": "# Keeps Ruff out of this folder when it is run with --config.\n*.py\n",
    ".gitattributes": "# Keeps this folder out of `git archive` and setuptools-scm.\n* export-ignore\n",
    ".npmignore": "# Keeps this folder out of npm packages.\n*\n",
    ".prettierrc.yaml": (
        "# Keeps Prettier off this folder. Its JSON parser would not ask for the pragma.\n"
        'requirePragma: true\noverrides: [{files: "*.json", options: {parser: yaml}}]\n'
    ),
}
# These would confuse other tools, so each is written only if the project's settings have the given text.
_MARKERS_IF = {
    # pytest takes the folder for an environment. With a pyvenv.cfg, so would the sandbox, and show it.
    "conda-meta/history": (
        "norecursedirs",
        "# With its own norecursedirs, pytest enters hidden folders, but not one that has this file.\n",
    ),
    "Cargo.toml": ("[package]", "# Keeps this folder out of `cargo package`.\n[workspace]\n"),
}
_SETTINGS = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "pytest.ini", ".pytest.ini", "pytest.toml")
# The tools that only the project's own settings can keep out, by the text that shows that it uses one.
_ADVICE = {
    "hatchling": (
        "Hatch puts .fleet/ in a source archive, with its .env and state/, unless the archive's files are "
        'listed. Add ".fleet" to `exclude` under [tool.hatch.build.targets.sdist] in pyproject.toml.'
    ),
    "flit_core": (
        "`flit build --use-vcs` puts all that git tracks in a source archive. "
        'Add ".fleet" to `exclude` under [tool.flit.sdist] in pyproject.toml.'
    ),
}


def marker_files(project: Path) -> dict[Path, bytes]:
    """Return the files that make tools skip the home, by their paths in it."""
    settings = _settings(project)
    needed = {name: text for name, (sign, text) in _MARKERS_IF.items() if sign in settings}
    return {Path(name): text.encode() for name, text in (_MARKERS | needed).items()}


def with_lint_headers(files: Mapping[Path, bytes], home: Path) -> dict[Path, bytes]:
    """Return shipped files for a home. In a hidden one, Python files ask linters to skip them.

    A fixture stays as it is, since a model is shown it.
    """
    return {
        file: LINT_HEADER + content
        if home.name == HIDDEN_HOME and file.suffix == ".py" and "evals" not in file.parts
        else content
        for file, content in files.items()
    }


def advice(project: Path) -> Iterator[str]:
    """Yield what the user must add to the project's own settings."""
    settings = _settings(project)
    if HIDDEN_HOME not in settings:
        yield from (text for sign, text in _ADVICE.items() if sign in settings)


def _settings(project: Path) -> str:
    return "\n".join(_text(project / name) for name in (*_SETTINGS, "Cargo.toml"))


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace") if path.is_file() else ""
    except OSError:
        return ""
