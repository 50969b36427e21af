"""Reading a project's past commits: which there are, what each changed, and what its message says."""

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fleet.types.errors import FleetError
from fleet.workspace.git_writer import GitWriter
from fleet.workspace.repository import find_repository

DEEPEN = "Run `git fetch --unshallow`, or in GitHub Actions check out with `fetch-depth: 0`."

# The user's settings must not add to what `git log` prints, or change which commits it lists.
_LOG = ("log", "--no-show-signature", "--no-notes", "--no-follow", "--encoding=UTF-8")
_TRAILER = re.compile(r"^(?:[\w-]+-by|Change-Id|git-svn-id|Fleet-\w+): .*\n?", re.MULTILINE | re.IGNORECASE)
_MERGE_SUBJECT = re.compile(r"\AMerged? (?:pull request|branch|remote-tracking branch|tag|in) .*")
_MOST_MERGED_MESSAGES = 20


@dataclass(frozen=True, slots=True)
class Commit:
    """A commit of the main line. It has no `parents` if it is the first, or the oldest of a shallow clone."""

    id: str
    parents: tuple[str, ...]
    subject: str


class History:
    """The git history of the project in a folder, which may lie below the repository's top.

    `prefix` leads from the top to the project: it is empty, or ends with a slash.
    """

    def __init__(self, project: Path) -> None:
        if not project.is_dir() or (repository := find_repository(project.resolve())) is None:
            raise FleetError(f"git finds no repository that holds {project}, or ignores that folder.")
        self.top = repository.top
        self.git = GitWriter(self.top)
        self.prefix = "".join(f"{name}/" for name in project.resolve().relative_to(self.top).parts)

    @property
    def is_shallow(self) -> bool:
        return self.git.run("rev-parse", "--is-shallow-repository") == "true"

    def main_line(self, last: int | None = None) -> Iterator[Commit]:
        """Yield the commits that led to HEAD and changed the project, newest first. A merge counts as one."""
        if not self.git.succeeds("rev-parse", "--verify", "HEAD^{commit}"):
            raise FleetError(f"{self.top} has no commits yet.")
        limit = [f"--max-count={min(last, 2**31 - 1)}"] if last else []
        paths = [f":(literal){self.prefix}"] if self.prefix else []
        form = "--format=%H%x00%P%x00%s"
        fields = self.git.run(*_LOG, "--first-parent", "-z", form, *limit, "HEAD", "--", *paths).split("\0")
        for name, parents, subject in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
            yield Commit(name, tuple(parents.split()), _text(subject))

    def changes(self, commit: Commit) -> dict[str, str]:
        """Return each path of the project that differs from the first parent, with git's letter for how."""
        options = ("-r", "-z", "--name-status", "--no-renames", f"--relative={self.prefix}")
        words = self.git.run("diff-tree", *options, commit.parents[0], commit.id).split("\0")
        return dict(zip(words[1::2], words[::2], strict=False))

    def message(self, commit: Commit) -> str:
        """Return what a commit says that it does, without sign-offs.

        A merge's own message often says little, so those of the commits that it brought in follow it.
        """
        messages = [self.git.run(*_LOG, "-1", "--format=%B", commit.id, "--")]
        if commit.parents[1:]:
            span = f"{commit.parents[0]}..{commit.id}"
            merged = self.git.run(*_LOG, "-z", "--reverse", "--no-merges", "--format=%B", span, "--")
            messages = [_MERGE_SUBJECT.sub("", messages[0]), *merged.split("\0")[:_MOST_MERGED_MESSAGES]]
        texts = (_TRAILER.sub("", _text(each).replace("\r\n", "\n")).strip() for each in messages)
        return "\n\n".join(dict.fromkeys(filter(None, texts)))

    def require(self, commit: str) -> None:
        """Raise `FleetError` unless the repository has this commit."""
        if not self.git.succeeds("cat-file", "-e", f"{commit}^{{commit}}"):
            advice = (
                f"This is a shallow clone. {DEEPEN}"
                if self.is_shallow
                else "Fetch it. If the history was rewritten, delete the case and make it again."
            )
            raise FleetError(f"The repository at {self.top} has no commit {commit[:12]}. {advice}")

    def places(self) -> list[Path]:
        """Return the folders that hold the repository's files or objects: all its worktrees and stores."""
        lines = itertools.chain(
            self.git.run("worktree", "list", "--porcelain").split("\n"),
            self.git.run("-c", "core.quotePath=false", "count-objects", "-v").split("\n"),
        )
        named = [found[1] for line in lines if (found := re.fullmatch("(?:worktree|alternate:) (.+)", line))]
        common = self.git.run("rev-parse", "--git-common-dir")
        return [self.top, *((self.top / name).resolve() for name in (common, *named))]


def _text(output: str) -> str:
    """Return git's output as text that can be stored, even if a message was not in the encoding it names."""
    return os.fsencode(output).decode(errors="replace")
