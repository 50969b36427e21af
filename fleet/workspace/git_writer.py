"""Running git on the user's real repository, with its attributes and filters but none of its hooks."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from fleet.types.errors import FleetError
from fleet.workspace.repository import ask_git

_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "safe.bareRepository": "explicit",
    # These are for a scratch index and work tree, which are complete and leave nothing in the repository.
    "core.splitIndex": "false",
    "core.sparseCheckout": "false",
    "core.fileMode": "true",
    "core.symlinks": "true",
    "core.ignoreStat": "false",
    "submodule.recurse": "false",
    "diff.autoRefreshIndex": "true",
    "i18n.commitEncoding": "UTF-8",
    # A commit must be on disk before the journal says that it is.
    "core.fsync": "committed,reference",
}
# Any other variable of git's may be from a hook that started Fleet, and point at another repository.
_KEPT_VARIABLES = (
    *("GIT_CONFIG", "GIT_LFS_", "GIT_SSH"),
    *("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"),
)
_IN_USERS_FOLDER = 'cd "$FLEET_GIT_TOP" || exit; unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE; '


class GitError(FleetError):
    """The error for a git command that failed. It quotes git's own message."""


class GitWriter:
    """Runs git in the repository whose top folder is `top`. `folder` is its git directory."""

    def __init__(self, top: Path) -> None:
        self.top = top
        self.folder = top / ask_git(top, "rev-parse", "--git-dir").removesuffix("\n")
        settings = _SETTINGS | _filters(top)
        self._options = [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]

    def run(
        self, *words: str, given: bytes = b"", index: Path | None = None, work_tree: Path | None = None
    ) -> str:
        """Return git's output without its last newline. `index` and `work_tree` replace the user's."""
        env = {k: v for k, v in os.environ.items() if k[:4] != "GIT_" or k.startswith(_KEPT_VARIABLES)}
        env |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "FLEET_GIT_TOP": str(self.top)}
        if index:
            env["GIT_INDEX_FILE"] = str(index)
        if work_tree:
            env |= {"GIT_DIR": str(self.folder), "GIT_WORK_TREE": str(work_tree)}
        done = subprocess.run(
            ["git", *self._options, *words],
            cwd=work_tree or self.top,
            env=env,
            input=given,
            capture_output=True,
            # Killed together with Fleet, git would leave the branch locked.
            start_new_session=words[0] == "update-ref",
        )
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())
            raise GitError(f"git {words[0]} failed: {said or f'exit code {done.returncode}'}")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def succeeds(self, *words: str) -> bool:
        try:
            self.run(*words)
        except GitError:
            return False
        return True


def nul_separated(paths: Iterable[str]) -> bytes:
    """Return the paths as the input of a git command that was given `-z --stdin`."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def _filters(top: Path) -> dict[str, str]:
    """Return the user's filter commands, changed to run in the user's own folder.

    Git would run them in the scratch work tree, outside the sandbox. There `./clean.sh` or `python -m tool`
    could be a file that an agent wrote. Git LFS runs nothing from its folder, and looks at the files in it.
    """
    found = ask_git(top, "config", "-z", "--get-regexp", r"^filter\..*\.(clean|smudge|process)$")
    commands = {key: command for key, _, command in (each.partition("\n") for each in found.split("\0")[:-1])}
    return {
        key: _IN_USERS_FOLDER + command
        for key, command in commands.items()
        if command and not command.startswith("git-lfs ")
    }
