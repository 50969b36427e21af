"""Finding the home: the folder that holds `agents/`."""

import os
from collections.abc import Mapping
from pathlib import Path

from fleet.parsing.layout import (
    DEFINING_FILES,
    defines_agent,
    has_adapter,
    is_folder,
    names_in,
    standard_name,
)
from fleet.types.errors import FleetError

HOME_FOLDERS = ("agents", "evals", "state")
# The relative paths that mark a folder as a home, or belong to one. `*` is any name.
_HOME_MARKERS = (
    *((".fleet", name) for name in HOME_FOLDERS),
    ("agents", "fleet.yaml"),
    *(("agents", "*", name) for name in DEFINING_FILES),
    ("agents", "*", "evals", "adapter.yaml"),
)


def find_home(explicit: Path | None, env: Mapping[str, str], cwd: Path) -> Path:
    """Return the home given by `explicit`, else by FLEET_HOME, else the nearest from `cwd` upward."""
    if given := explicit or env.get("FLEET_HOME"):
        folder = (cwd / os.path.expanduser(given)).resolve()
        if home := home_in(folder):
            return home
        if is_folder(folder / "agents"):
            return folder
        origin = "--home" if explicit else "FLEET_HOME"
        advice = (
            "Name its parent" if home_in(folder.parent) else "Run `fleet init` there, or name another folder"
        )
        raise FleetError(f"{origin} is {folder}, which holds no agents/ folder. {advice}.")
    start = cwd.resolve()
    for folder in (start, *start.parents):
        if home := home_in(folder):
            return home
    raise FleetError(
        f"No agents/ folder with an agent in it was found in {start} or above. "
        "Run `fleet init` to make one, or pass --home."
    )


def home_in(folder: Path) -> Path | None:
    """Return the folder's `.fleet/` or the folder itself, if either is a home.

    An `agents/` folder that holds no Fleet agent does not count.
    """
    if is_folder(folder / ".fleet" / "agents"):
        return folder / ".fleet"
    inside = names_in(folder / "agents")
    ours = "fleet.yaml" in inside or any(defines_agent(path) or has_adapter(path) for path in inside.values())
    return folder if ours else None


def makes_home(place: Path, is_link: bool) -> bool:
    """Return whether a file at `place` would turn some folder above it into a home.

    A link may lead to anything, so it counts if its path is the start of a marker.
    """
    names = [standard_name(Path(name)) for name in place.parts]
    return any(
        (is_link or start + len(marker) <= len(names))
        and all(wanted in ("*", name) for wanted, name in zip(marker, names[start:], strict=False))
        for start, first in enumerate(names)
        for marker in _HOME_MARKERS
        if first == marker[0]
    )
