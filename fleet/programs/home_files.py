"""The user's files that a program's `read` names, of which its temporary home gets copies."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fleet.types.errors import FleetError
from fleet.workspace.sandbox.policy import under
from fleet.workspace.toolchains import user_home

MOST_FILES, MOST_BYTES = 2000, 20 * 2**20
# These are large, and hold no settings.
_LEFT_OUT = ("node_modules", ".git")


@dataclass(slots=True)
class HomeFiles:
    """`files` has each file to copy, by its path in a home. `skipped` says what is not copied, and why."""

    files: dict[str, Path] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)


def find_home_files(read: Sequence[str], off_limits: Sequence[Path]) -> HomeFiles:
    """List the files under these `~/` paths. Raises `FleetError` as soon as they pass a limit."""
    found, size = HomeFiles(), 0
    off_limits = [Path(os.path.realpath(place)) for place in off_limits]
    for named in read:
        if not os.path.exists(top := user_home() / named.removeprefix("~/")):
            found.skipped.append(f"{named} does not exist")
            continue
        for place in _walk(top):
            name, real = place.relative_to(user_home()).as_posix(), Path(os.path.realpath(place))
            if under(real, off_limits):
                found.skipped.append(f"~/{name} belongs to Fleet's home")
            elif not real.is_relative_to(top.resolve()):
                found.skipped.append(f"~/{name} is a link out of {named}; name it too under `read`")
            elif not (os.path.isfile(real) and os.access(real, os.R_OK)):
                found.skipped.append(f"~/{name} is not a readable file")
            elif name not in found.files:
                found.files[name], size = real, size + real.stat().st_size
            if len(found.files) + len(found.skipped) > MOST_FILES or size > MOST_BYTES:
                raise FleetError(
                    f"With {named}, `read` passes its limit of {MOST_FILES:,} files or "
                    f"{MOST_BYTES >> 20} MB. Name only the files of its settings and login."
                )
    return found


def _walk(top: Path) -> Iterator[Path]:
    """Yield a file itself, or all that is not a real folder below a folder."""
    if not top.is_dir():
        yield top
    for parent, folders, files in os.walk(top):
        folders[:] = sorted(name for name in folders if name not in _LEFT_OUT)
        links = [name for name in folders if os.path.islink(Path(parent, name))]
        yield from (Path(parent, name) for name in (*sorted(files), *links))
