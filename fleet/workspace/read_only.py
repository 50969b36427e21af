"""The paths that an agent may read but not change, because a later run of Fleet would obey them."""

import functools
import os
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from importlib.machinery import PathFinder, all_suffixes
from pathlib import Path

from fleet.parsing.find_home import HOME_FOLDERS, home_in, makes_home
from fleet.parsing.names import fold
from fleet.workspace.bounds import Bounds

_HOME = "it would make or change a Fleet home"
_NAMED = "an agent's folder or a git hook uses it"
_GIT = "git reads it as settings or runs it as a hook"
_PYTHON = "Python would load it when Fleet starts"
_PROGRAM = "it would replace a program on Fleet's PATH"

_STARTUP_NAMES = ("sitecustomize", "usercustomize", "pyvenv")
_PROGRAMS_THAT_FLEET_RUNS = ("git", "bwrap", "sandbox-exec")
# Links can form cycles, which give a file endless names.
_MOST_ALIASES = 1000
# A path as its names, with letter case folded, since some disks ignore case.
_Key = tuple[str, ...]


class ReadOnlyPaths:
    """The read-only paths of one private copy. `links` maps each link in its base to the link's target."""

    def __init__(self, bounds: Bounds, links: Mapping[str, str]) -> None:
        self._origin = bounds.origin
        self._places = {_key(place): why for place, why in _fixed_places(bounds)}
        self._links_to: dict[_Key, set[Path]] = defaultdict(set)
        self._links_through: dict[_Key, set[Path]] = defaultdict(set)
        for path, target in links.items():
            self._add_link(self._origin / path, target)
        for link, target in bounds.links.items():
            self._add_link(link, target)
        self._module_folders = self._inside(sys.path)
        self._program_folders = self._inside(os.get_exec_path())
        self._is_home = functools.cache(lambda folder: home_in(folder) == folder)
        self.reason = functools.cache(self._reason)

    def _reason(self, path: str, is_link: bool = False) -> str | None:
        """Return why the path may not be changed, or None. A link is judged by what could be behind it."""
        place = self._origin / path
        behind = self._links_through.get(_key(place), ()) if is_link else ()
        reasons = (self._rule(name, is_link) for name in self._aliases([place, *behind]))
        return next(filter(None, reasons), None)

    def _rule(self, place: Path, is_link: bool) -> str | None:
        key = _key(place)
        for fixed, why in self._places.items():
            if key[: len(fixed)] == fixed or (is_link and fixed[: len(key)] == key):
                return why
        holders = (Path(*place.parts[:at]) for at, name in enumerate(key) if name in HOME_FOLDERS)
        if makes_home(place, is_link) or any(map(self._is_home, holders)):
            return _HOME
        if any(name.partition(".")[0] in _STARTUP_NAMES for name in key[len(self._origin.parts) :]):
            return _PYTHON
        if any(_affects_imports(place, folder) for folder in self._module_folders):
            return _PYTHON
        return _PROGRAM if place.parent in self._program_folders and _replaces_program(place) else None

    def _aliases(self, places: list[Path]) -> Iterator[Path]:
        """Yield the places, and each other path that leads to one of them through links."""
        for place in places:
            yield place
            key = _key(place)
            for depth in range(len(key) + 1):
                for link in self._links_to.get(key[:depth], ()):
                    if len(places) < _MOST_ALIASES and not place.is_relative_to(link):
                        places.append(link.joinpath(*place.parts[depth:]))

    def _add_link(self, link: Path, target: str) -> None:
        named = link.parent / target
        for key in {_key(Path(os.path.normpath(named))), _key(Path(os.path.realpath(named)))}:
            self._links_to[key].add(link)
            for depth in range(len(key)):
                self._links_through[key[:depth]].add(link)

    def _inside(self, folders: Iterable[str]) -> set[Path]:
        real = (Path(os.path.realpath(folder)) for folder in folders)
        return {folder for folder in real if folder.is_relative_to(self._origin)}


def _fixed_places(bounds: Bounds) -> Iterator[tuple[Path, str]]:
    repository = bounds.repository
    named = [(place, _HOME) for place in bounds.places]
    named += [(place, _NAMED) for place in (*bounds.read_only, *bounds.links)]
    named += [(place, _GIT) for place in (repository.hooks, *repository.settings)] if repository else []
    named += [(place, _PYTHON) for place in (Path(__file__).parents[1], Path(sys.prefix))]
    for place, why in named:
        for form in (Path(os.path.abspath(place)), Path(os.path.realpath(place))):
            if not bounds.origin.is_relative_to(form):
                yield form, why


def _affects_imports(place: Path, folder: Path) -> bool:
    """Return whether a file under a `sys.path` folder is package metadata, or a new module hiding another."""
    if folder not in place.parents:
        return False
    top = place.relative_to(folder).parts[0]
    if fold(top).endswith((".pth", ".dist-info", ".egg-info")):
        return True
    module = top.partition(".")[0]
    is_code = place.name.endswith(tuple(all_suffixes())) or place.name == module
    if not is_code or not module.isidentifier() or PathFinder.find_spec(module, [str(folder)]):
        return False
    return module == "fleet" or PathFinder.find_spec(module) is not None


def _replaces_program(place: Path) -> bool:
    is_new = not os.path.lexists(place)
    return fold(place.name) in _PROGRAMS_THAT_FLEET_RUNS or (is_new and shutil.which(place.name) is not None)


def _key(place: Path) -> _Key:
    return tuple(map(fold, place.parts))
