"""Asking git about the past, in ways that run nothing that a repository's own settings name.

Only commits and refs are read. `status`, `diff` and a blame of the working tree would run its filters.
"""

import os
import re
import subprocess
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path

from fleet import ToolError

SECONDS = 30

_SETTINGS = ("core.fsmonitor=false", f"core.hooksPath={os.devnull}", "i18n.logOutputEncoding=UTF-8")
# A partial clone fetches what it lacks, through a command that its settings choose.
_OFFLINE = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}


@dataclass(frozen=True)
class Commit:
    day: date
    author: str
    subject: str


def commits(folder: Path, *limits: str) -> list[Commit]:
    """Those that touch the folder, newest first."""
    lines = _git(folder, "rev-list", "--no-merges", "--format=%ct%x00%an%x00%s", *limits, "HEAD", "--", ".")
    rows = [line.split("\0") for line in lines if "\0" in line]
    return [Commit(_day(when), author, subject) for when, author, subject in rows]


def unmerged_branches(folder: Path) -> dict[str, date]:
    """The day of the last commit on each local branch that the main one lacks."""
    names = _git(folder, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
    main = next((f"refs/heads/{name}" for name in ("main", "master", "trunk") if name in names), "HEAD")
    shape = "--format=%(refname:lstrip=2) %(committerdate:unix)"
    lines = _git(folder, "for-each-ref", f"--no-merged={main}", "--sort=committerdate", shape, "refs/heads")
    return {name: _day(when) for name, _, when in (line.rpartition(" ") for line in lines)}


def line_ages(folder: Path, name: str) -> dict[str, date]:
    """The day on which each committed line of a file last changed, by its text."""
    if not _git(folder, "--literal-pathspecs", "ls-tree", "HEAD", "--", name):
        return {}
    lines = _git(
        folder, "blame", "--line-porcelain", "--no-textconv", "--no-ignore-revs-file", "HEAD", "--", name
    )
    days = [_day(line.split()[1]) for line in lines if line.startswith("committer-time ")]
    texts = [line.replace("\ufeff", "").strip() for line in lines if line.startswith("\t")]
    return dict(zip(texts, days, strict=True))


def _git(folder: Path, *words: str) -> list[str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    try:
        done = subprocess.run(
            ["git", "--no-pager", *settings, *words],
            cwd=folder,
            env=kept | _OFFLINE,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=SECONDS,
        )
    except FileNotFoundError:
        raise ToolError("git is not installed. Install it and put it on PATH.") from None
    except subprocess.TimeoutExpired:
        raise ToolError(f"git took over {SECONDS} s.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
        absent = re.match("not a git repository|bad revision", said)
        raise ToolError("there are no commits here." if absent else f"git says: {said}")
    return done.stdout.decode(errors="replace").split("\n")[:-1]


def _day(seconds: str) -> date:
    return datetime.fromtimestamp(int(seconds), UTC).date()
