"""Reading git's view of the user's workspace. Nothing here writes to the repository."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from fleet.workspace.ignores import IgnoreFile

_SUBMODULE = "160000"


@dataclass(frozen=True, slots=True)
class Repository:
    """The git repository that holds a workspace.

    `ignores` holds the rules from outside the workspace that apply inside it. `settings` are git's own folder
    and the files that its configuration is read from, or would be.
    """

    top: Path
    hooks: Path
    ignores: tuple[IgnoreFile, ...]
    settings: tuple[Path, ...] = ()


def find_repository(root: Path) -> Repository | None:
    """Return the repository that holds `root`, or None if there is none or it ignores `root`."""
    if not any(os.path.lexists(folder / ".git") for folder in (root, *root.parents)):
        return None
    answer = ask_git(
        root, "rev-parse", "--show-toplevel", "--git-path", "hooks", "--git-path", "info/exclude"
    )
    places = [(root / line).resolve() for line in answer.splitlines()]
    if len(places) != 3 or not root.is_relative_to(places[0]):
        return None
    top, hooks, exclude = places
    down = root.relative_to(top).parts
    if down and ask_git(top, "check-ignore", "--", str(root)):
        return None
    ignores = [IgnoreFile(path, above=down) for path in (personal_ignores(top), exclude)]
    ignores += [
        IgnoreFile(top.joinpath(*down[:at], ".gitignore"), above=down[at:]) for at in range(len(down))
    ]
    return Repository(top, hooks, tuple(ignores), _settings(top))


def personal_ignores(top: Path) -> Path:
    """Return the path of the user's global ignore file."""
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
    return top / (ask_git(top, "config", "--path", "core.excludesFile").strip() or settings / "git/ignore")


def _settings(top: Path) -> tuple[Path, ...]:
    found = {top / line for line in ask_git(top, "rev-parse", "--git-common-dir").splitlines()}
    words = ask_git(top, "config", "--list", "--show-origin", "-z").split("\0")
    for origin, setting in zip(words[::2], words[1::2], strict=False):
        if origin.startswith("file:"):
            found.add(file := top / origin.removeprefix("file:"))
            name, _, value = setting.partition("\n")
            if name.startswith("include") and name.endswith(".path"):
                found.add(file.parent / os.path.expanduser(value))
    return tuple(found)


def read_index(root: Path) -> tuple[list[str], list[str]]:
    """Return the tracked files and the submodules below `root`."""
    files: list[str] = []
    submodules: list[str] = []
    for line in ask_git(root, "ls-files", "--stage", "-z").split("\0")[:-1]:
        (submodules if line.startswith(_SUBMODULE) else files).append(line.partition("\t")[2])
    return files, submodules


def ask_git(folder: Path, *words: str) -> str:
    """Run git and return its output, which is empty if git is missing or fails."""
    # Fleet may have been started by a hook, whose variables point at some other repository.
    env = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith("GIT_CONFIG")}
    # An agent can write a folder that looks like a bare repository, with settings that run commands.
    argv = ["git", "-c", "core.fsmonitor=false", "-c", "safe.bareRepository=explicit", *words]
    try:
        done = subprocess.run(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return ""
    return os.fsdecode(done.stdout) if done.returncode == 0 else ""
