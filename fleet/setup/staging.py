"""Changing a home: trying a change out on a stand-in, and writing new files so that a kill harms nothing."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from fleet.config import LoadResult, read_home
from fleet.config.evals import eval_problems
from fleet.runtime.scheduling.problems import schedule_problems
from fleet.store.disk import locked, sync_folder, write_atomically, writing
from fleet.types.errors import Problem

STATE_IGNORES = b"*\n!.gitignore\n"
# New files wait under state/, where no agent can write.
_STAGING = Path("state", "setup")

# The new content of files, by their paths in the home. None removes a file or a folder.
Changes = Mapping[Path, bytes | None]


@contextlib.contextmanager
def changing(home: Path) -> Iterator[None]:
    """Hold the home's lock for set-up, having finished what a killed command had staged."""
    with locked(home / _STAGING / "lock"):
        if not os.path.lexists(home / "state" / ".gitignore"):
            write_atomically(home / "state" / ".gitignore", STATE_IGNORES)
        _finish(home)
        yield


def finish_interrupted(home: Path) -> None:
    """Put in place the files that a killed command had staged, if there are any."""
    if (home / _STAGING / "ready").is_dir():
        with locked(home / _STAGING / "lock"):
            _finish(home)


def was_started(home: Path) -> bool:
    """Return whether a set-up command has begun to write in this folder."""
    return os.path.isdir(home / _STAGING)


def add_files(home: Path, files: Mapping[Path, bytes], executable: Collection[Path] = ()) -> None:
    """Write files that the home does not have. A new folder appears whole, and nothing is overwritten."""
    if not files:
        return
    draft = home / _STAGING / "draft"
    for file, content in files.items():
        write_atomically(draft / file, content)
    with writing(draft):
        for file in executable:
            (draft / file).chmod(0o755)
        draft.rename(draft.with_name("ready"))
    _finish(home)


def _finish(home: Path) -> None:
    ready = home / _STAGING / "ready"
    with writing(home):
        if ready.is_dir():
            _move_in(ready, home)
        for leftover in ready, ready.with_name("draft"):
            if leftover.is_dir():
                shutil.rmtree(leftover)


def _move_in(staged: Path, folder: Path) -> None:
    for path in sorted(staged.iterdir()):
        if not os.path.lexists(folder / path.name):
            shutil.move(path, folder / path.name)
        elif path.is_dir():
            _move_in(path, folder / path.name)
    sync_folder(folder)


@contextlib.contextmanager
def preview(home: Path, changes: Changes, env: Mapping[str, str]) -> Iterator[LoadResult]:
    """Load the home as it would be after the changes, from a temporary folder of links to the rest."""
    with tempfile.TemporaryDirectory(prefix="fleet-preview-") as scratch:
        with writing(Path(scratch)):
            _overlay(home, Path(scratch), changes)
        yield read_home(Path(scratch), env)


def _overlay(real: Path, folder: Path, changes: Changes) -> None:
    touched: dict[str, dict[Path, bytes | None]] = {}
    for path, content in changes.items():
        touched.setdefault(path.parts[0], {})[Path(*path.parts[1:])] = content
    for name in os.listdir(real) if real.is_dir() else ():
        if name not in touched:
            (folder / name).symlink_to(real / name)
    for name, inside in touched.items():
        if (content := inside.get(Path())) is not None:
            (folder / name).write_bytes(content)
        elif Path() not in inside:
            (folder / name).mkdir()
            _overlay(real / name, folder / name, inside)


def new_errors(before: LoadResult, after: LoadResult) -> list[Problem]:
    """Return the errors that `fleet check` would list only after a change."""
    known = {(each.file, each.message) for each in _problems(before)}
    return [each for each in _problems(after) if not each.warning and (each.file, each.message) not in known]


def _problems(loaded: LoadResult) -> list[Problem]:
    return [*loaded.problems, *eval_problems(loaded), *schedule_problems(loaded)]
