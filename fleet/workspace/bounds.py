"""The protected paths of a workspace, and resolving a path that an agent names against them."""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from fleet.parsing.fingerprint import is_junk
from fleet.types.errors import ToolError
from fleet.workspace.paths import below, prefixes, within
from fleet.workspace.repository import Repository, find_repository, read_index

# Where a landing writes its files before it moves them into place.
STAGING = ".fleet-landing"
_MOST_LINKS = 16
_TEMPLATE = re.compile(r"\.env(\..+)?\.(example|sample|template|tmpl|tpl|dist|defaults?|schema)(\..+)?", re.I)


def is_protected_name(name: str) -> bool:
    """Return whether a name is protected at any depth. Case is ignored, since some disks ignore it."""
    name = name.lower()
    return name in (".env", ".git", STAGING) or name.startswith(".env.")


class Bounds:
    """The rules for which paths agents may use in one workspace. They hold in each of its copies too.

    Files named `.env*` are protected, but a template such as `.env.example` is an ordinary file if it is in
    `tracked`: the files of a copy's base, or by default those that git tracks in the workspace. A new
    template is ordinary too, since it cannot hold anyone's key.
    """

    def __init__(self, origin: Path, protected: tuple[Path, ...], read_only: tuple[Path, ...] = ()) -> None:
        self.origin = origin
        self.read_only = read_only
        self.homes = {_real(folder.parent) for folder in protected}
        self._given = protected
        # Cached for each path, so that later parts can still use a new template after it has landed.
        self._is_new = functools.cache(lambda path: not os.path.lexists(origin / path))

    @functools.cached_property
    def repository(self) -> Repository | None:
        return find_repository(self.origin)

    @functools.cached_property
    def places(self) -> frozenset[Path]:
        """The protected folders, git's hooks, and the targets of links among them and of `.env` links."""
        named = list(self._given)
        named += [link for folder in self._given for link in _links(folder)]
        named += [link for top in (*self.homes, self.origin) for link in _links(top) if link.name == ".env"]
        if self.repository and not self.origin.is_relative_to(self.repository.hooks):
            named.append(self.repository.hooks)
        return frozenset(place for path in named for place in (_real(path.parent) / path.name, _real(path)))

    @functools.cached_property
    def links(self) -> dict[Path, str]:
        """The links at any depth in the home's agents and evals and in git's hooks, with their targets."""
        folders = [folder for folder in self._given if folder.name in ("agents", "evals")]
        folders += [self.repository.hooks] if self.repository and self.repository.hooks in self.places else []
        found = (link for link in _links_below(folders) if not self.origin.is_relative_to(_real(link)))
        return {link: os.readlink(link) for link in found}

    @functools.cached_property
    def _index(self) -> frozenset[str]:
        return frozenset(read_index(self.origin)[0] if self.repository else ())

    @functools.cached_property
    def _protected_paths(self) -> frozenset[str]:
        return frozenset(_fold(path) for place in self.places if (path := below(place, self.origin)))

    @functools.cached_property
    def _is_all_protected(self) -> bool:
        return any(self.origin.is_relative_to(place) for place in self.places)

    def protects(self, path: str, tracked: Container[str] | None = None) -> bool:
        """Return whether a path, or a folder that leads to it, is protected."""
        return any(self.protects_entry(place, tracked) for place in prefixes(path))

    def protects_entry(self, path: str, tracked: Container[str] | None = None) -> bool:
        """As `protects`, for a path whose folder is known not to be protected."""
        if self._is_all_protected or _fold(path) in self._protected_paths:
            return True
        name = path.rpartition("/")[2]
        if _TEMPLATE.fullmatch(name):
            return not (path in (self._index if tracked is None else tracked) or self._is_new(path))
        return is_protected_name(name)

    def allows_in_patch(self, path: str) -> bool:
        """Return whether a patch may name this path. A template may, as a new file never replaces another."""
        return not ("\0" in path or {"", ".", ".."} & set(path.split("/")) or self.protects(path, {path}))

    def locate(
        self, path: str, root: Path, borrowed: Container[str] = (), tracked: Container[str] | None = None
    ) -> tuple[Path, str]:
        """Resolve a path, and return the folder that holds it (`root` or the origin) and the path from there.

        Commands see a copy at the origin's path, so a path into the origin means the copy. Raises `ToolError`
        if the path is protected or outside the workspace.
        """
        try:
            place = root / path
            for _ in range(_MOST_LINKS):
                holder, inner = self._place(place, root, borrowed)
                if self.protects(inner, tracked):
                    raise ToolError(f"{path} is protected: no tool may read or change it.")
                place = holder / inner
                if (real := _real(place)) == place:
                    return holder, inner
                place = real
        except (OSError, ValueError) as error:
            raise ToolError(f"{path!r} is not a usable path: {error}.") from None
        raise ToolError(f"{path} leads through too many links.")

    def _place(self, place: Path, root: Path, borrowed: Container[str]) -> tuple[Path, str]:
        if ".." in place.parts or below(place, root) is None:
            place = _real(place)
        for top in (root, self.origin):
            if (inner := below(place, top)) is not None:
                return (self.origin if within(inner, borrowed) else root), inner
        raise ToolError("That path is outside the workspace. Give a path inside it, such as src/app.py.")


def _links(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        yield from (Path(entry) for entry in entries if entry.is_symlink())


def _links_below(folders: Iterable[Path]) -> Iterator[Path]:
    """Yield the links at any depth, following them. Eval fixtures are only data, and are skipped."""
    seen = set()
    for top in folders:
        for parent, inner, files in os.walk(top, followlinks=True):
            real = _real(Path(parent))
            # A link to a folder above would lead through the whole project, or the whole disk.
            if real in seen or real in top.parents:
                inner.clear()
                continue
            seen.add(real)
            inner[:] = [name for name in inner if name != "fixtures" and not is_junk(name)]
            yield from (real / name for name in inner + files if os.path.islink(real / name))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _fold(path: str) -> str:
    return path.lower() if sys.platform == "darwin" else path
