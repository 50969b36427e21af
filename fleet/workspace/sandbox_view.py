"""What a command sees: its copy, what the copy borrows, and the project's environment, and no more."""

import functools
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from fleet.workspace.bounds import Bounds
from fleet.workspace.copy_pool import CopyPool
from fleet.workspace.environment import Environment, outermost
from fleet.workspace.node_modules import NODE_MODULES, link_packages, setup_packages
from fleet.workspace.paths import below, is_folder, prefixes, reachable, within
from fleet.workspace.sandbox.policy import PathRule, SandboxPolicy
from fleet.workspace.tree import Snapshot, remove

# Where a sandbox that moves folders shows what has no path of its own.
_MOVED = Path("/run/fleet")
_PYTEST_FILES = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
_PYTEST_SECTION = re.compile(rb"\[(tool[.:])?pytest\b")


class SandboxView:
    """A sandbox that moves folders shows the copy at the origin's path. In any other it stays where it is.

    All that belongs to one copy lies in `folder`. The copy itself, `root`, is nested there as deeply as the
    origin lies below `environment.top`, so that a relative path out of it, such as `../../tsconfig.json`,
    finds a stand-in.
    """

    def __init__(
        self,
        folder: Path,
        base: Snapshot,
        bounds: Bounds,
        environment: Environment,
        spares: CopyPool,
        writable: bool,
    ) -> None:
        self._folder = folder
        self._origin = bounds.origin
        self._base = base
        self._bounds = bounds
        self._environment = environment
        self._spares = spares
        self._writable = writable
        self._history = folder / "git"
        self._is_set_up = False
        self.root = self._stand_in(self._origin)

    def reset(self) -> None:
        self._is_set_up = False

    def prepare(self, moved: bool, read: Iterable[Path] = ()) -> SandboxPolicy:
        """`read` names further folders for this command alone. They may lie in a protected one."""
        if not self._is_set_up:
            self._set_up(moved)
            self._is_set_up = True
        shown = self._origin if moved else self.root
        rules = [*self._environment.rules, *self._around_the_copy(moved)]
        rules.append(PathRule("write" if self._writable else "read", self.root, shown))
        rules += self._in_the_copy(moved)
        if self._bounds.repository:
            history = self._shown("git", moved)
            rules.append(PathRule("write", self._history, history))
            rules += [PathRule("read", self._history / name, history / name) for name in ("config", "hooks")]
        for place in read:
            rules += self._read_only(place, place)
        return SandboxPolicy(tuple(rules), shown, self._variables(shown, moved), self._environment.stores)

    def _set_up(self, moved: bool) -> None:
        """Make anew what lies beside the copy, since an earlier command may have written to it."""
        environment, programs = self._environment, self._folder / "bin"
        for old in (programs, self._history, self.root / ".git"):
            remove(old)
        programs.mkdir()
        for name, file in environment.programs.items():
            (programs / name).symlink_to(file)
        for original in environment.monorepo.hoisted:
            remove(self._stand_in(original))
            self._link_packages(original, moved)
        if not moved:
            # Pytest looks upward for its settings, and above the copy lies the home.
            (self._folder / "pytest.ini").touch()
            for place in outermost(environment.neighbours):
                self._stand_in_for(place)
        if self._bounds.repository:
            self._spares.write_repository(self._history, self._base)
            with (self.root / ".git").open("xb") as pointer:
                pointer.write(b"gitdir: %b\n" % bytes(self._shown("git", moved)))

    def _stand_in_for(self, place: Path) -> None:
        stand_in = self._stand_in(place)
        if place in self._origin.parents:
            for inner in place.iterdir():
                self._stand_in_for(inner)
        if os.path.lexists(stand_in):
            return
        stand_in.parent.mkdir(parents=True, exist_ok=True)
        # Settings are copied, since a tool would follow a link and then look for the original's code.
        if place.is_file() and place in self._environment.monorepo.shared:
            shutil.copyfile(place, stand_in)
        else:
            stand_in.symlink_to(place)

    def _around_the_copy(self, moved: bool) -> Iterator[PathRule]:
        yield (
            PathRule("read", self._folder / "bin", _MOVED / "bin")
            if moved
            else PathRule("read", self._folder)
        )
        for original in self._environment.monorepo.hoisted:
            yield PathRule("write", self._stand_in(original), original)
            yield from self._read_only(original, self._packages_at(original, moved))

    def _in_the_copy(self, moved: bool) -> Iterator[PathRule]:
        for path in sorted(self._base.borrowed):
            original = self._origin / path
            if original.name == NODE_MODULES and is_folder(original):
                if self._make_way(path) and not os.path.lexists(self.root / path):
                    self._link_packages(original, moved)
                yield from self._read_only(original, self._packages_at(original, moved))
            elif self._make_room(path, moved):
                yield from self._read_only(original, original)
        for place in outermost(self._environment.installed):
            inner = below(place, self._origin)
            if (
                inner
                and not within(inner, self._base.borrowed)
                and (not moved or self._make_room(inner, moved))
            ):
                yield PathRule("read", place)
        for path in self._fenced if moved else ():
            if self._make_room(path, moved):
                yield PathRule("hide", self._origin / path)

    def _read_only(self, place: Path, shown: Path) -> Iterator[PathRule]:
        yield PathRule("read", place, shown)
        for secret in self._environment.secrets_in(place):
            if secret != place:
                yield PathRule("hide", secret, shown / secret.relative_to(place))

    @functools.cached_property
    def _fenced(self) -> list[str]:
        """Protected folders are not copied. An empty, read-only stand-in makes a write fail."""
        places = outermost(place for place in self._bounds.places if is_folder(place))
        paths = (path for place in places if (path := below(place, self._origin)))
        return [path for path in paths if not within(path, {".git", *self._base.borrowed})]

    def _link_packages(self, original: Path, moved: bool) -> None:
        shown = self._packages_at(original, moved)
        settings = [self._origin / path for path in self._base.files if "vite" in path]
        copied = setup_packages([*settings, *self._environment.monorepo.shared])
        link_packages(original, self._stand_in(original), shown, self._environment.top, copied)

    def _packages_at(self, original: Path, moved: bool) -> Path:
        """Where commands find a real `node_modules`. One that is moved still finds those above it."""
        return _MOVED / "packages" / original.relative_to(self._environment.top) if moved else original

    def _stand_in(self, place: Path) -> Path:
        return self._folder / "workspace" / place.relative_to(self._environment.top)

    def _shown(self, name: str, moved: bool) -> Path:
        return (_MOVED if moved else self._folder) / name

    def _make_way(self, path: str) -> bool:
        """Make the folders in the copy that lead to a path. False if a link is in the way."""
        for folder in prefixes(path)[:-1]:
            if reachable(self.root, folder) and not os.path.lexists(self.root / folder):
                (self.root / folder).mkdir()
        return reachable(self.root, path)

    def _make_room(self, path: str, moved: bool) -> bool:
        """Ready a place in the copy for something of the origin's. False if a link is in the way."""
        source, place = self._origin / path, self.root / path
        if not self._make_way(path) or not source.exists():
            return False
        if not os.path.lexists(place):
            if not moved:
                place.symlink_to(source)
            elif source.is_dir():
                place.mkdir()
            else:
                place.touch()
        return not moved or (not place.is_symlink() and place.is_dir() == source.is_dir())

    def _variables(self, shown: Path, moved: bool) -> dict[str, str]:
        environment = self._environment
        above = (folder for folder in (self._origin, *self._origin.parents) if self._has_packages(folder))
        own = [(each if moved else self._stand_in(each)) / NODE_MODULES / ".bin" for each in above]
        path = environment.path([*own, self._shown("bin", moved)])
        # The stand-in above the copy would otherwise be pytest's root, and so a part of each test's name.
        rootless = not moved and not self._configures_pytest
        return {
            **({"PYTEST_ADDOPTS": f"--rootdir={shlex.quote(str(shown))}"} if rootless else {}),
            "PATH": os.pathsep.join(map(str, path)),
            "GIT_CEILING_DIRECTORIES": str(shown.parent),
            **environment.variables(shown),
        }

    @functools.cached_property
    def _configures_pytest(self) -> bool:
        files = [self._origin / path for path in self._base.files if path.endswith(_PYTEST_FILES)]
        return any(
            "pytest" in file.name or _PYTEST_SECTION.search(file.read_bytes())
            for file in filter(Path.is_file, files)
        )

    def _has_packages(self, folder: Path) -> bool:
        if folder == self._origin:
            return NODE_MODULES in self._base.borrowed
        return folder / NODE_MODULES in self._environment.monorepo.hoisted
