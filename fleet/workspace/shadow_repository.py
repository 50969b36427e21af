"""A throwaway git directory through which git can safely read the user's real history.

It has the repository's refs, a copy of its index and read access to its objects, but not its settings or
hooks. So git runs no filter, diff driver, file monitor or fetch that they name, and whatever it writes is
thrown away.
"""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from fleet.types.errors import ToolError
from fleet.workspace.branch import Branch
from fleet.workspace.copies import PrivateCopy, Workspace
from fleet.workspace.diff import git_quoted
from fleet.workspace.repository import ask_git, personal_ignores

MAX_OUTPUT = 5_000_000

_PLACES = ("objects", "index", "shallow", "info/exclude")
# The settings that say how to read the files and the refs. None of them names a program.
_KEPT_SETTINGS = (
    r"^(core\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode|sparsecheckout(cone)?)"
    r"|extensions\.objectformat|branch\..*\.(remote|merge)|remote\..*\.fetch)$"
)
_OWN_SETTINGS = {
    "core.quotepath": "false",
    "advice.statushints": "false",
    # To look inside a submodule, git would run there with the submodule's own settings.
    "diff.ignoresubmodules": "dirty",
}


class ShadowRepository:
    """Runs git on the user's history through a throwaway git directory in `scratch`.

    `prefix` leads from the repository's top to the workspace: it is empty, or ends with a slash.
    """

    def __init__(self, workspace: Workspace, scratch: Path, seconds: float) -> None:
        repository = workspace.context.bounds.repository
        if repository is None:
            raise ToolError("The workspace is not in a git repository.")
        asked = [word for name in _PLACES for word in ("--git-path", name)]
        places = ask_git(workspace.origin, "rev-parse", "--path-format=absolute", *asked).splitlines()
        if len(places) != len(_PLACES) or not Path(places[0]).is_dir():
            raise ToolError("The repository's history is not on this machine. It is not sent to workers.")
        self._workspace, self._scratch, self._deadline = workspace, scratch, time.monotonic() + seconds
        self._objects, index, shallow, exclude = map(Path, places)
        self.prefix = "".join(f"{name}/" for name in workspace.origin.relative_to(repository.top).parts)
        self._top = repository.top
        self._settings = self._read_settings() | _OWN_SETTINGS
        # In a run on a branch, the user's own HEAD and index have nothing to do with the files.
        commit = workspace.base.commit if isinstance(workspace, PrivateCopy | Branch) else ""
        indexes = () if commit else (index, *index.parent.glob("sharedindex.*"))
        self._write_directory([shallow, *indexes], commit)
        self._write_ignores([personal_ignores(repository.top), exclude])
        if commit:
            self.run("read-tree", commit)

    def run(self, *words: str, given: Iterable[str] = (), history: bool = True) -> str:
        """Run git and return its output, or raise `ToolError`. `given` is its input, NUL-separated."""
        with tempfile.TemporaryFile(dir=self._scratch) as output:
            try:
                done = subprocess.run(
                    ["git", *words],
                    cwd=self._top / self.prefix,
                    env=self._environment(history),
                    input=b"".join(os.fsencode(each) + b"\0" for each in given),
                    stdout=output,
                    stderr=subprocess.PIPE,
                    timeout=max(self._deadline - time.monotonic(), 0),
                )
            except (subprocess.TimeoutExpired, OSError) as error:
                cause = error.strerror if isinstance(error, OSError) else "it took too long"
                raise ToolError(f"git did not finish: {cause}. Name fewer commits or paths.") from None
            if done.returncode:
                raise ToolError(done.stderr.decode(errors="replace").strip() or "git failed.")
            if output.tell() > MAX_OUTPUT:
                raise ToolError(f"The output is over {MAX_OUTPUT:,} bytes. Name fewer commits or paths.")
            output.seek(0)
            return os.fsdecode(output.read())

    def use_current_files(self) -> None:
        """Make the agent's private copy, if it has one, the work tree, so that its own changes show too."""
        copy = self._workspace
        if not isinstance(copy, PrivateCopy | Branch):
            return
        self._top = self._scratch / "top" if self.prefix else copy.root
        if self.prefix:  # Git wants the files at their depth in the repository.
            (self._top / self.prefix).mkdir(parents=True)
            for name in copy.files():
                (place := self._top / self.prefix / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(copy.root / name, place, follow_symlinks=False)
        # A copy lacks what it borrows, and with no filter to run, every file of Git LFS would differ.
        borrowed = [f":(literal){path}" for path in copy.base.borrowed]
        for paths in filter(None, (borrowed, [":(attr:filter=lfs)"])):
            if names := self.run("ls-files", "-z", "--", *paths).split("\0")[:-1]:
                self.run("update-index", "--assume-unchanged", "-z", "--stdin", given=names)

    def add_untracked(self) -> None:
        """Have `diff` show new files, which it would pass over."""
        untracked = self.run("ls-files", "-z", "--others", "--exclude-standard").split("\0")
        if names := [f":(literal){name}" for name in set(untracked) & set(self._workspace.files())]:
            # With the history in reach, git would touch the file there that holds the empty blob.
            from_input = ("--pathspec-from-file=-", "--pathspec-file-nul")
            self.run("add", "--intent-to-add", "--force", *from_input, given=names, history=False)

    def _read_settings(self) -> dict[str, str]:
        found = ask_git(self._workspace.origin, "config", "-z", "--get-regexp", _KEPT_SETTINGS)
        entries = (entry.partition("\n") for entry in found.split("\0")[:-1])
        return {key: value if has_value else "true" for key, has_value, value in entries}

    def _write_directory(self, copied: Iterable[Path], commit: str) -> None:
        folder, origin = self._scratch / "git", self._workspace.origin
        for name in ("objects", "refs", "info"):
            (folder / name).mkdir(parents=True)
        for file in filter(Path.exists, copied):
            shutil.copy2(file, folder)
        branch = ask_git(origin, "symbolic-ref", "-q", "HEAD")
        hashes = self._settings.pop("extensions.objectformat", "sha1")
        files = {
            "HEAD": commit or (f"ref: {branch}" if branch else ask_git(origin, "rev-parse", "HEAD")),
            "packed-refs": ask_git(origin, "for-each-ref", "--format=%(objectname) %(refname)"),
            "config": f"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {hashes}\n",
        }
        for name, text in files.items():
            (folder / name).write_bytes(os.fsencode(text))

    def _write_ignores(self, files: Iterable[Path]) -> None:
        rules = b"\n".join(file.read_bytes() for file in files if file.is_file())
        (self._scratch / "git/info/exclude").write_bytes(rules)

    def _environment(self, history: bool) -> dict[str, str]:
        env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(self._scratch),
            "GIT_DIR": str(self._scratch / "git"),
            "GIT_WORK_TREE": str(self._top),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_COUNT": str(len(self._settings)),
        }
        for number, (key, value) in enumerate(self._settings.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return env | ({"GIT_ALTERNATE_OBJECT_DIRECTORIES": git_quoted(str(self._objects))} if history else {})


@contextlib.contextmanager
def shadow_repository(workspace: Workspace, seconds: float) -> Iterator[ShadowRepository]:
    """Yield a shadow repository. All the git commands run through it must end within `seconds` in total."""
    with tempfile.TemporaryDirectory(prefix="fleet-git-") as scratch:
        yield ShadowRepository(workspace, Path(scratch), seconds)
