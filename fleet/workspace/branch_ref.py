"""The ref of the branch that a run commits to: whether it can be used, where it is, and moving it."""

import os
from pathlib import Path

from fleet.types.errors import FleetError
from fleet.workspace.git_writer import GitError, GitWriter
from fleet.workspace.paths import prefixes
from fleet.workspace.repository import ask_git, find_repository

_HEADS = "refs/heads/"
_LONGEST_NAME = 200


class BranchRef:
    """A branch, which need not exist yet, in the repository that holds a workspace.

    `prefix` leads from the repository's top to the workspace: it is empty, or ends with a slash.
    """

    def __init__(self, workspace: Path, name: str) -> None:
        repository = find_repository(workspace)
        if repository is None:
            raise FleetError(
                f"--branch: git finds no repository that holds {workspace}, or ignores that folder. "
                "Run `git init` and make a first commit, or leave --branch out."
            )
        self.name = name
        self.git = GitWriter(repository.top)
        self.prefix = "".join(f"{folder}/" for folder in workspace.relative_to(repository.top).parts)
        self._ref = _HEADS + name

    def require_usable(self) -> None:
        """Raise `FleetError` if a commit to this branch could not be made."""
        self._require_valid_name()
        self._require_not_checked_out()
        start = self.start()
        for role in ("AUTHOR", "COMMITTER"):
            if not self.git.succeeds("var", f"GIT_{role}_IDENT"):
                raise FleetError(
                    "--branch: git does not know who you are. "
                    "Run `git config user.name NAME` and `git config user.email ADDRESS`."
                )
        if self.prefix and not self.git.succeeds("cat-file", "-e", f"{start}:{self.prefix}"):
            raise FleetError(
                f"--branch: commit {start[:12]}, which {self.name} would go on from, has no folder "
                f"{self.prefix}. Commit that folder first, or name another workspace."
            )

    def tip(self) -> str | None:
        """Return the branch's latest commit, or None if there is no such branch."""
        # The pattern also matches the refs below this one.
        lines = self.git.run("for-each-ref", "--format=%(refname) %(objectname)", self._ref).splitlines()
        return {ref: commit for ref, _, commit in (line.partition(" ") for line in lines)}.get(self._ref)

    def start(self) -> str:
        """Return the commit that a new run starts from: the branch's tip, or else HEAD."""
        try:
            return self.tip() or self.git.run("rev-parse", "--verify", "HEAD^{commit}")
        except GitError:
            raise FleetError(
                f"--branch: {self.name} would start at HEAD, but there are no commits yet. Make one first."
            ) from None

    def is_checked_out_here(self) -> bool:
        """Whether the worktree that holds the workspace is on this branch."""
        return self.git.run("branch", "--show-current") == self.name

    def contains(self, commit: str) -> bool:
        return self.git.succeeds("merge-base", "--is-ancestor", commit, self._ref)

    def move(self, old: str | None, new: str) -> bool:
        """Move the branch to `new` if it is still at `old`, where None means that it does not exist.

        Return False if someone else has moved it.
        """
        self._require_not_checked_out()
        try:
            self.git.run("update-ref", "--no-deref", "-m", "fleet: commit", self._ref, new, old or "")
        except GitError as error:
            if self.tip() != old:
                return False
            raise FleetError(f"{self.name} cannot be moved. {error}") from None
        return True

    def uncommitted(self) -> list[str]:
        """Return the paths in the user's workspace that are edited, staged or untracked."""
        words = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all", "-unormal")
        # Not through `GitWriter`, which replaces the settings that say how the user's own files compare.
        options = ("--no-optional-locks", "-c", f"core.hooksPath={os.devnull}")
        found = ask_git(self.git.top / self.prefix, *options, *words, ".")
        return [entry[3:].removeprefix(self.prefix) for entry in found.split("\0")[:-1]]

    def _require_valid_name(self) -> None:
        name = self.name
        is_special = name in ("HEAD", "@") or name.startswith(("-", "refs/"))
        too_long = len(name.encode()) > _LONGEST_NAME
        if is_special or too_long or not self.git.succeeds("check-ref-format", self._ref):
            raise FleetError(f'--branch: "{name}" is not a valid name for a branch. Try one like fleet/fix.')
        listing = self.git.run("for-each-ref", "--format=%(refname) %(symref)", _HEADS)
        for ref, _, target in (line.partition(" ") for line in listing.splitlines()):
            other = ref.removeprefix(_HEADS)
            if other == name and target:
                raise FleetError(f"--branch: {name} is only another name for {target}. Name a real branch.")
            if other != name and (other in prefixes(name) or name in prefixes(other)):
                raise FleetError(f"--branch: git cannot have both {name} and {other}. Choose another name.")

    def _require_not_checked_out(self) -> None:
        """Refuse a branch that a worktree is on. Its files would no longer match, and would undo the work."""
        advice = "Leave that branch, or name another."
        worktree = ""
        for line in self.git.run("worktree", "list", "--porcelain").split("\n"):
            label, _, value = line.partition(" ")
            if label == "worktree":
                worktree = value
            # On some disks, names that differ only in case are one branch.
            elif label == "branch" and value.casefold() == self._ref.casefold():
                raise FleetError(
                    f"--branch: {value.removeprefix(_HEADS)} is checked out in {worktree}, "
                    f"whose files a commit would leave behind. {advice}"
                )
        common = self.git.top / self.git.run("rev-parse", "--git-common-dir")
        for file in (*common.glob("rebase-*/head-name"), *common.glob("worktrees/*/rebase-*/head-name")):
            if file.read_bytes().strip() == self._ref.encode():
                raise FleetError(f"--branch: {self.name} is being rebased. {advice}")
