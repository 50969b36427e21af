"""The project's environment: what commands may read outside their copy, and the variables that they get."""

import functools
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from fleet.types.project import Project
from fleet.workspace.bounds import Bounds, is_protected_name
from fleet.workspace.interpreters import editable_installs, find_python, is_environment, is_virtual
from fleet.workspace.node_modules import Monorepo, find_monorepo
from fleet.workspace.paths import below, folders_of
from fleet.workspace.sandbox.policy import SYSTEM, SYSTEM_SECRETS, PathRule, under
from fleet.workspace.toolchains import Toolchains, find_toolchains, installation, search_path, user_home

_SYSTEM_PATH = tuple(map(Path, ("/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin")))
# Under the user's home. They stay hidden even if a link or a setting leads to the folder that holds them.
_USER_KEYS = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".config/gcloud", ".config/gh"),
    *(".netrc", ".git-credentials", ".npmrc", ".pypirc", ".cargo/credentials.toml", ".local/share/keyrings"),
)


class Environment:
    """The interpreter, tools and settings that commands need, found once for a workspace and its copies.

    `project` is None for a workspace that is not the user's, such as an eval case's. That one gets no
    settings, and not the Python of the user's shell.
    """

    def __init__(self, bounds: Bounds, copies: Path, project: Project | None) -> None:
        self.project = project or Project()
        self._from_shell = project is not None
        self._bounds = bounds
        self._origin = bounds.origin
        self._copies = copies
        self._secrets: dict[Path, list[Path]] = {}

    @functools.cached_property
    def python(self) -> Path:
        return find_python(self._origin, self._repository, from_shell=self._from_shell)

    @functools.cached_property
    def toolchains(self) -> Toolchains:
        return find_toolchains(self.project.test or "", self._repository)

    @functools.cached_property
    def monorepo(self) -> Monorepo:
        return find_monorepo(self._origin, self._repository)

    @functools.cached_property
    def neighbours(self) -> list[Path]:
        """The places outside the workspace that the project reaches by a relative path."""
        named = [self._place(path) for path in self.project.read if path.startswith("..")]
        return [place for place in (*self.monorepo.shared, *named) if self._may_show(place)]

    @functools.cached_property
    def top(self) -> Path:
        """The folder that holds the workspace, its neighbours and its hoisted packages."""
        return Path(os.path.commonpath([self._origin, *self.neighbours, *self.monorepo.hoisted]))

    @functools.cached_property
    def installed(self) -> list[Path]:
        """The places that the interpreter and the tools need. None contains the project or a home."""
        places = [*installation(self.python), *self.toolchains.places]
        if self.python == Path(sys.executable):
            places += installation(Path(sys.base_prefix, "bin/python3"))
        return self._harmless(places)

    def needed_by(self, program: Path) -> list[Path]:
        """Return the places that a command must also read in order to run this program."""
        places = self._harmless(installation(program))
        return outermost(
            place for place in places if not self.can_read(place) and below(place, self._origin) is None
        )

    def _harmless(self, places: Iterable[Path]) -> list[Path]:
        ours = {self._repository, user_home().resolve(), *self._bounds.homes}
        return [
            place
            for place in dict.fromkeys(places)
            if self._may_show(place) and not any(under(each, [place.resolve()]) for each in ours)
        ]

    @functools.cached_property
    def sources(self) -> list[Path]:
        """The user's own places that commands may read: `project.read`, neighbours and editable installs."""
        places = (*self.read_setting, *self.neighbours, *self.editable[1])
        return [place for place in places if self._may_show(place)]

    @functools.cached_property
    def private(self) -> set[Path]:
        """The places that stay hidden even inside a folder that commands may read."""
        return {user_home().resolve(), self._repository, self._origin, self._copies, *self._bounds.homes}

    @functools.cached_property
    def rules(self) -> list[PathRule]:
        """The sandbox's rules for what is readable or hidden outside the workspace. The deepest one wins."""
        shown = {*filter(os.path.exists, SYSTEM), *self.sources, *self.installed}
        shown = {place for place in shown if below(place, self._origin) is None}
        hidden = {*(self.private - shown), *self._off_limits}
        hidden |= {secret for place in shown.intersection(self.sources) for secret in self.secrets_in(place)}
        hidden |= {key for folder in search_path() if folder in shown for key in folder.glob(".env*")}
        # A place that is shown under a link's name must hide the same things under that name.
        for alias, real in ((place, place.resolve()) for place in shown):
            hidden |= {alias / inner for each in hidden if alias != real and (inner := below(each, real))}
        access: dict[Path, PathRule] = {}
        for place in sorted(shown | set(filter(_is_real, hidden))):
            rule = PathRule("hide" if place in hidden else "read", place)
            around = next((access[folder].access for folder in place.parents if folder in access), "hide")
            if rule.access != around:
                access[place] = rule
        return list(access.values())

    @functools.cached_property
    def programs(self) -> dict[str, Path]:
        """The programs that get a link on PATH: Python, and the tools whose own folders are not readable."""
        tools = self.toolchains.programs.items()
        found = {name: file.resolve() for name, file in tools if file.parent not in self._readable_path}
        found = {name: file for name, file in found.items() if self.can_read(file)}
        if not is_environment(self.python.parent.parent):
            found |= dict.fromkeys(("python", "python3"), self.python)
        return found

    def path(self, own: Iterable[Path]) -> list[Path]:
        """Return the folders on a command's PATH. `own` are its copy's, which come before the user's."""
        # The folder of a plain Python, such as /usr/bin, would hide the user's own Node if it came first.
        first = [self.python.parent] if is_environment(self.python.parent.parent) else []
        return list(dict.fromkeys([*first, *own, *self._readable_path, self.python.parent, *_SYSTEM_PATH]))

    @property
    def stores(self) -> dict[str, Path]:
        """The package caches to link into a command's temporary HOME, by their paths in the user's."""
        places = (*self.read_setting, *(user_home() / ".local").glob("lib/python*"))
        named = {name: place for place in places if (name := below(place, user_home()))}
        stores = {
            name: place for name, place in (self.toolchains.stores | named).items() if self.can_read(place)
        }
        return {name: place for name, place in stores.items() if stores.keys().isdisjoint(folders_of([name]))}

    def can_read(self, place: Path) -> bool:
        around = (rule.access for rule in reversed(self.rules) if place.is_relative_to(rule.path))
        return next(around, "hide") == "read"

    def variables(self, folder: Path, project_env: Collection[str] | None = None) -> dict[str, str]:
        """Return the environment variables of a command that sees its copy at `folder`."""
        prefix = self.python.parent.parent
        # `uv run` would otherwise try to install packages, with no network and into a read-only folder.
        env = {"UV_NO_SYNC": "1"}
        if is_virtual(prefix):
            env |= {"VIRTUAL_ENV": str(prefix), "UV_PROJECT_ENVIRONMENT": str(prefix)}
        elif is_environment(prefix):
            env["CONDA_PREFIX"] = str(prefix)
        for name in ("JAVA_HOME", "DEVELOPER_DIR"):
            if (folder_of_tools := os.environ.get(name)) and self.can_read(Path(folder_of_tools, "bin")):
                env[name] = folder_of_tools
        for name, value in self.project.env.items():
            if value is not None and (project_env is None or name in project_env):
                env[name] = os.pathsep.join(self._in_copy(each, folder) for each in value.split(os.pathsep))
        shown = {str(named): self._in_copy(str(own), folder) for named, own in self.editable[0].items()}
        imports = [env.get("PYTHONPATH"), *(place for named, place in shown.items() if place != named)]
        if any(imports):
            env["PYTHONPATH"] = os.pathsep.join(filter(None, imports))
        return env

    def borrowed_by_setting(self, files: Collection[str]) -> Iterator[str]:
        """Yield what `project.read` names in the workspace and a copy would lack, such as ignored data."""
        paths = [path for place in self.read_setting if (path := below(place, self._origin))]
        copied = folders_of(files) if paths else set()
        for path in paths:
            if path in copied and (self._origin / path).is_dir():
                paths += [f"{path}/{entry.name}" for entry in (self._origin / path).iterdir()]
            elif (
                path not in files and not self._bounds.protects(path) and self._may_show(self._origin / path)
            ):
                yield path

    def secrets_in(self, folder: Path) -> list[Path]:
        """Return the protected paths inside a folder that commands may read."""
        if folder not in self._secrets:
            walked = (
                Path(parent, name)
                for parent, folders, files in os.walk(folder)
                for name in folders + files
                if is_protected_name(name)
            )
            inside = (place for place in self._bounds.places if place.is_relative_to(folder))
            self._secrets[folder] = outermost(filter(_is_real, {*walked, *inside}))
        return self._secrets[folder]

    @property
    def _repository(self) -> Path:
        return self._bounds.repository.top if self._bounds.repository else self._origin

    @functools.cached_property
    def _readable_path(self) -> list[Path]:
        return [folder for folder in search_path() if self.can_read(folder)]

    @functools.cached_property
    def read_setting(self) -> list[Path]:
        """The places that `project.read` names."""
        return [self._place(path) for path in self.project.read]

    @functools.cached_property
    def editable(self) -> tuple[dict[Path, Path], list[Path]]:
        """The editable installs, as `editable_installs` returns them."""
        own, others = editable_installs(self.python, self._origin)
        # What is installed beside Fleet is Fleet's, and no part of the project.
        return own, [] if self.python.parent == Path(sys.executable).parent else others

    @functools.cached_property
    def _off_limits(self) -> set[Path]:
        keys = [key for home in self._bounds.homes for key in home.glob(".env*")]
        keys += [(user_home() / name).resolve() for name in _USER_KEYS]
        return {*keys, *self._bounds.places, *SYSTEM_SECRETS}

    def _place(self, path: str) -> Path:
        return Path(os.path.normpath(self._origin / os.path.expanduser(path)))

    def _may_show(self, place: Path) -> bool:
        real = Path(os.path.realpath(place))
        protected = any(map(is_protected_name, (place.name, real.name))) or under(real, self._off_limits)
        return os.path.exists(real) and not protected and real != user_home().resolve()

    def _in_copy(self, text: str, folder: Path) -> str:
        inner = below(Path(text), self._origin)
        return text if inner is None else str(folder / inner)


def outermost(places: Iterable[Path]) -> list[Path]:
    """Return the places that are not inside another of them."""
    everything = set(places)
    return sorted(place for place in everything if everything.isdisjoint(place.parents))


def _is_real(place: Path) -> bool:
    return os.path.exists(place) and not os.path.islink(place)
