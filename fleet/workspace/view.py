"""What a command sees: its copy, what the copy borrows, the interpreter and the system, and no more."""

import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from fleet.workspace.bounds import Bounds, is_protected_name
from fleet.workspace.interpreters import editable_paths, find_programs, installation
from fleet.workspace.paths import below, is_folder, lineage, reachable, within
from fleet.workspace.sandbox.cell import SYSTEM, SYSTEM_SECRETS, Cell, Rule, under
from fleet.workspace.spares import Spares
from fleet.workspace.toolchains import Toolchain, find_toolchains
from fleet.workspace.tree import Snapshot, remove

_MOVED_HISTORY = Path("/run/fleet/git")
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin")


class View:
    """A sandbox that moves folders shows the copy at the origin's path. In any other it stays where it is."""

    def __init__(self, root: Path, base: Snapshot, bounds: Bounds, spares: Spares, writable: bool) -> None:
        self._root = root
        self._origin = bounds.origin
        self._base = base
        self._bounds = bounds
        self._spares = spares
        self._writable = writable
        self._history = root.parent / "git"
        self._has_history = False

    def reset(self) -> None:
        self._has_history = False

    def prepare(self, moved: bool) -> Cell:
        folder = self._origin if moved else self._root
        rules = [Rule("read", place) for place in SYSTEM if place.exists()]
        rules += [Rule("hide", place) for place in self._private]
        if not moved:
            rules.append(self._stand_in_place())
        rules.append(Rule("write" if self._writable else "read", self._root, folder))
        lent = [path for path in sorted(self._base.borrowed) if self._make_room(path, moved)]
        rules += [Rule("read", self._origin / path) for path in lent]
        rules += [Rule("read", place) for place in self._interpreter if self._is_showable(place, moved)]
        rules += [
            Rule("hide", place) for place in self._secrets if within(below(place, self._origin) or "", lent)
        ]
        if moved:
            rules += [
                Rule("hide", self._origin / path) for path in self._fenced if self._make_room(path, moved)
            ]
        if self._bounds.repository:
            rules += self._git(_MOVED_HISTORY if moved else self._history)
        links = {name: store for toolchain in self._toolchains for name, store in toolchain.stores.items()}
        return Cell(tuple(rules), folder, self._environment(folder), links)

    @functools.cached_property
    def _toolchains(self) -> list[Toolchain]:
        """Not one that overlaps the project or a home, which it would lay open."""
        ours = {self._top, *self._bounds.homes, *self._bounds.places}
        return [
            toolchain
            for toolchain in find_toolchains()
            if not under(toolchain.programs.resolve(), [self._top])
            and not any(under(place, map(Path.resolve, toolchain.folders)) for place in ours)
        ]

    @functools.cached_property
    def _programs(self) -> list[Path]:
        return find_programs(self._origin, self._top, self._base)

    @property
    def _top(self) -> Path:
        return self._bounds.repository.top if self._bounds.repository else self._origin

    @functools.cached_property
    def _private(self) -> list[Path]:
        """What must be cut out of the system's folders: a project may well live in /opt or /usr/src."""
        places = {Path(os.path.expanduser("~")).resolve(), self._top, self._root.parent.parent}
        places |= {*self._bounds.homes, *self._bounds.places, *SYSTEM_SECRETS}
        places |= {key for home in self._bounds.homes for key in home.glob(".env*")}
        return _outermost(one for one in places - set(SYSTEM) if under(one, SYSTEM) and os.path.exists(one))

    @functools.cached_property
    def _interpreter(self) -> list[Path]:
        needed = [place for program in self._programs for place in installation(program)]
        needed += [place for toolchain in self._toolchains for place in toolchain.folders]
        return [place for place in needed if not under(place, SYSTEM) or under(place, self._private)]

    @functools.cached_property
    def _secrets(self) -> list[Path]:
        """What is protected inside the things that the copy borrows."""
        named = (place for path in self._base.borrowed for place in _protected_names(self._origin / path))
        return _outermost(place for place in {*named, *self._bounds.places} if _is_real(place))

    @functools.cached_property
    def _fenced(self) -> list[str]:
        """Protected folders are not copied. An empty, read-only stand-in makes a write fail."""
        places = _outermost(place for place in self._bounds.places if is_folder(place))
        paths = (path for place in places if (path := below(place, self._origin)))
        return [path for path in paths if not within(path, {".git", *self._base.borrowed})]

    def _is_showable(self, place: Path, moved: bool) -> bool:
        path = below(place, self._origin)
        if path is None or not moved:
            return True
        return not within(path, self._base.borrowed) and self._make_room(path, moved)

    def _make_room(self, path: str, moved: bool) -> bool:
        """Ready a place in the copy for something of the origin's. False if a link is in the way."""
        source, place = self._origin / path, self._root / path
        for folder in lineage(path)[:-1]:
            if reachable(self._root, folder) and not os.path.lexists(self._root / folder):
                (self._root / folder).mkdir()
        if not reachable(self._root, path) or not source.exists():
            return False
        if not os.path.lexists(place):
            if not moved:
                place.symlink_to(source)
            elif source.is_dir():
                place.mkdir()
            else:
                place.touch()
        return not moved or (not place.is_symlink() and place.is_dir() == source.is_dir())

    def _stand_in_place(self) -> Rule:
        # Pytest looks upward for its settings, and above the copy lies the home.
        (self._root.parent / "pytest.ini").touch()
        return Rule("read", self._root.parent)

    def _git(self, shown: Path) -> list[Rule]:
        if not self._has_history:
            for old in (self._history, self._root / ".git"):
                remove(old)
            self._spares.write_history(self._history, self._base)
            with (self._root / ".git").open("xb") as pointer:
                pointer.write(b"gitdir: %b\n" % bytes(shown))
            self._has_history = True
        fixed = [Rule("read", self._history / name, shown / name) for name in ("config", "hooks")]
        return [Rule("write", self._history, shown), *fixed]

    def _environment(self, folder: Path) -> dict[str, str]:
        path = [program.parent for program in self._programs]
        path += [folder / "node_modules/.bin"] if "node_modules" in self._base.borrowed else []
        lent = {toolchain.programs for toolchain in self._toolchains}
        path += [
            one
            for one in map(Path, os.get_exec_path())
            if one in lent or (under(one, SYSTEM) and not under(one, self._private))
        ]
        env = {
            "PATH": os.pathsep.join(dict.fromkeys([*map(str, path), *_SYSTEM_PATH])),
            "GIT_CEILING_DIRECTORIES": str(folder.parent),
        }
        if folder != self._origin and (editable := editable_paths(self._programs[0], self._origin)):
            env["PYTHONPATH"] = os.pathsep.join(str(folder / one) for one in editable)
        return env


def _protected_names(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in folders + files if is_protected_name(name))


def _is_real(place: Path) -> bool:
    return os.path.exists(place) and not os.path.islink(place)


def _outermost(places: Iterable[Path]) -> list[Path]:
    everything = set(places)
    return sorted(place for place in everything if everything.isdisjoint(place.parents))
