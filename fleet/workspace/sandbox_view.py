"""Building the sandbox policy of one copy: its files, what it borrows, and the project's environment."""

import functools
import os
import re
import shlex
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from fleet.workspace.bounds import Bounds
from fleet.workspace.copy_pool import CopyPool
from fleet.workspace.environment import Environment, outermost
from fleet.workspace.node_modules import NODE_MODULES, link_packages, setup_packages
from fleet.workspace.paths import below, is_folder, prefixes, reachable, within
from fleet.workspace.sandbox.policy import BRIDGE_PYTHON, PathRule, SandboxPolicy
from fleet.workspace.tree import Snapshot, remove

# Where a sandbox that can mount folders shows what has no path of its own.
_MOUNTS = Path("/run/fleet")
_PYTEST_FILES = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
_PYTEST_SECTION = re.compile(rb"\[(tool[.:])?pytest\b")


class SandboxView:
    """The file system as the commands in one private copy see it.

    If the sandbox can mount folders (`mounted`), it shows the copy at the origin's path. In any other sandbox
    the copy stays where it is.

    All that belongs to one copy lies in `folder`. The copy itself, `root`, is nested there as deeply as the
    origin lies below `environment.top`. So a relative path out of it, such as `../../tsconfig.json`, finds a
    mirror of the real file.
    """

    def __init__(
        self,
        folder: Path,
        base: Snapshot,
        bounds: Bounds,
        environment: Environment,
        pool: CopyPool,
        writable: bool,
    ) -> None:
        self._folder = folder
        self._origin = bounds.origin
        self._base = base
        self._bounds = bounds
        self._environment = environment
        self._pool = pool
        self._writable = writable
        self._git_folder = folder / "git"
        self._is_set_up = False
        self.root = self._mirror(self._origin)

    def reset(self) -> None:
        self._is_set_up = False

    def prepare(
        self, mounted: bool, read: Iterable[Path], *, by_host: bool, project_env: Collection[str] | None
    ) -> SandboxPolicy:
        """Return the policy for one command.

        `read` names more places to read, even protected ones. `by_host` says that it is granted some hosts.
        `project_env` names the variables of `project.env` that it gets, and None stands for all of them.
        """
        if not self._is_set_up:
            self._set_up(mounted)
            self._is_set_up = True
        shown = self._origin if mounted else self.root
        rules = [*self._environment.rules, *self._around_the_copy(mounted)]
        if by_host:
            rules += [PathRule("read", place) for place in self._environment.needed_by(BRIDGE_PYTHON)]
        rules.append(PathRule("write" if self._writable else "read", self.root, shown))
        rules += self._in_the_copy(mounted)
        if self._bounds.repository:
            git_folder = self._shown("git", mounted)
            rules.append(PathRule("write", self._git_folder, git_folder))
            rules += [
                PathRule("read", self._git_folder / name, git_folder / name) for name in ("config", "hooks")
            ]
        for place in read:
            rules += self._read_only(place, place)
        variables = self._variables(shown, mounted, project_env)
        return SandboxPolicy(tuple(rules), shown, variables, self._environment.stores)

    def _set_up(self, mounted: bool) -> None:
        """Recreate what lies beside the copy, since an earlier command may have written to it."""
        environment, programs = self._environment, self._folder / "bin"
        for old in (programs, self._git_folder, self.root / ".git"):
            remove(old)
        programs.mkdir()
        for name, file in environment.programs.items():
            (programs / name).symlink_to(file)
        for original in environment.monorepo.hoisted:
            remove(self._mirror(original))
            self._link_packages(original, mounted)
        if not mounted:
            # Pytest looks upward for its settings, and above the copy lies the home.
            (self._folder / "pytest.ini").touch()
            for place in outermost(environment.neighbours):
                self._make_mirror(place)
        if self._bounds.repository:
            self._pool.write_repository(self._git_folder, self._base)
            with (self.root / ".git").open("xb") as pointer:
                pointer.write(b"gitdir: %b\n" % bytes(self._shown("git", mounted)))

    def _make_mirror(self, place: Path) -> None:
        """Make the mirror of a place outside the workspace: a link to it, or a copy."""
        mirror = self._mirror(place)
        if place in self._origin.parents:
            for inner in place.iterdir():
                self._make_mirror(inner)
        if os.path.lexists(mirror):
            return
        mirror.parent.mkdir(parents=True, exist_ok=True)
        # Settings are copied, since a tool would follow a link and then look for the original's code.
        if place.is_file() and place in self._environment.monorepo.shared:
            shutil.copyfile(place, mirror)
        else:
            mirror.symlink_to(place)

    def _around_the_copy(self, mounted: bool) -> Iterator[PathRule]:
        yield (
            PathRule("read", self._folder / "bin", _MOUNTS / "bin")
            if mounted
            else PathRule("read", self._folder)
        )
        for original in self._environment.monorepo.hoisted:
            yield PathRule("write", self._mirror(original), original)
            yield from self._read_only(original, self._packages_at(original, mounted))

    def _in_the_copy(self, mounted: bool) -> Iterator[PathRule]:
        for path in sorted(self._base.borrowed):
            original = self._origin / path
            if original.name == NODE_MODULES and is_folder(original):
                if self._make_parents(path) and not os.path.lexists(self.root / path):
                    self._link_packages(original, mounted)
                yield from self._read_only(original, self._packages_at(original, mounted))
            elif self._make_placeholder(path, mounted):
                yield from self._read_only(original, original)
        for place in outermost(self._environment.installed):
            inner = below(place, self._origin)
            if (
                inner
                and not within(inner, self._base.borrowed)
                and (not mounted or self._make_placeholder(inner, mounted))
            ):
                yield PathRule("read", place)
        for path in self._protected_folders if mounted else ():
            if self._make_placeholder(path, mounted):
                yield PathRule("hide", self._origin / path)

    def _read_only(self, place: Path, shown: Path) -> Iterator[PathRule]:
        yield PathRule("read", place, shown)
        for secret in self._environment.secrets_in(place):
            if secret != place:
                yield PathRule("hide", secret, shown / secret.relative_to(place))

    @functools.cached_property
    def _protected_folders(self) -> list[str]:
        """The protected folders. They are not copied, and an empty read-only mount makes a write fail."""
        places = outermost(place for place in self._bounds.places if is_folder(place))
        paths = (path for place in places if (path := below(place, self._origin)))
        return [path for path in paths if not within(path, {".git", *self._base.borrowed})]

    def _link_packages(self, original: Path, mounted: bool) -> None:
        shown = self._packages_at(original, mounted)
        settings = [self._origin / path for path in self._base.files if "vite" in path]
        copied = setup_packages([*settings, *self._environment.monorepo.shared])
        link_packages(original, self._mirror(original), shown, self._environment.top, copied)

    def _packages_at(self, original: Path, mounted: bool) -> Path:
        """Return where commands find a real `node_modules`. A mounted one still finds those above it."""
        return _MOUNTS / "packages" / original.relative_to(self._environment.top) if mounted else original

    def _mirror(self, place: Path) -> Path:
        """Return where a real place is mirrored in the copy's folder."""
        return self._folder / "workspace" / place.relative_to(self._environment.top)

    def _shown(self, name: str, mounted: bool) -> Path:
        return (_MOUNTS if mounted else self._folder) / name

    def _make_parents(self, path: str) -> bool:
        """Make the folders in the copy that lead to a path. False if a link is in the way."""
        for folder in prefixes(path)[:-1]:
            if reachable(self.root, folder) and not os.path.lexists(self.root / folder):
                (self.root / folder).mkdir()
        return reachable(self.root, path)

    def _make_placeholder(self, path: str, mounted: bool) -> bool:
        """Make a mount point or link for a path of the origin. False if a link is in the way."""
        source, place = self._origin / path, self.root / path
        if not self._make_parents(path) or not source.exists():
            return False
        if not os.path.lexists(place):
            if not mounted:
                place.symlink_to(source)
            elif source.is_dir():
                place.mkdir()
            else:
                place.touch()
        return not mounted or (not place.is_symlink() and place.is_dir() == source.is_dir())

    def _variables(self, shown: Path, mounted: bool, project_env: Collection[str] | None) -> dict[str, str]:
        environment = self._environment
        above = (folder for folder in (self._origin, *self._origin.parents) if self._has_packages(folder))
        own = [(each if mounted else self._mirror(each)) / NODE_MODULES / ".bin" for each in above]
        path = environment.path([*own, self._shown("bin", mounted)])
        # Otherwise the empty pytest.ini above the copy would set pytest's root, and change each test's name.
        rootless = not mounted and not self._configures_pytest
        return {
            **({"PYTEST_ADDOPTS": f"--rootdir={shlex.quote(str(shown))}"} if rootless else {}),
            "PATH": os.pathsep.join(map(str, path)),
            "GIT_CEILING_DIRECTORIES": str(shown.parent),
            **environment.variables(shown, project_env),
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
