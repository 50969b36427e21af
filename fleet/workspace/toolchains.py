"""Finding the tools on PATH outside the system's folders, and the parts of each that commands may read.

A folder such as ~/bin or ~/.cargo can hold a token, so nothing under the user's home becomes readable merely
for being on PATH. Only a known layout does, or a test tool with its own installation.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from fleet.workspace.sandbox.policy import SYSTEM, under

_TOOLS = (
    *("pytest", "uv", "uvx", "poetry", "pdm", "pipenv", "hatch", "tox", "nox", "ruff", "mypy"),
    *("node", "npm", "npx", "pnpm", "yarn", "corepack", "bun", "deno", "tsc", "jest", "vitest", "mocha"),
    *("cargo", "rustc", "go", "gofmt", "java", "javac", "mvn", "gradle", "ruby", "bundle", "rake", "php"),
    *("make", "just", "cmake", "ctest", "ninja", "meson", "cc", "gcc", "clang", "zig", "git", "rg"),
)
# What an installation holds. Never all of it: `etc` and `conda-meta` have settings, with their tokens.
_PARTS = (
    *("bin", "lib", "lib64", "libexec", "include", "share", "ssl", "pyvenv.cfg"),
    *("boot", "conf/logging", "conf/security", "release"),  # Java and Maven
)
_GO = ("api", "go.env", "pkg/include", "pkg/tool", "src", "VERSION")
_MOST_LINKS = 16
# Where macOS looks for its developer tools, after DEVELOPER_DIR.
_XCODE = ("/var/db/xcode_select_link", "/Applications/Xcode.app/Contents/Developer")


@dataclass(frozen=True, slots=True)
class _Layout:
    """The folders of a known tool manager.

    `programs` matches the end of a folder on PATH. `beside` is relative to that folder's parent, and `stores`
    to the user's home.
    """

    programs: str
    beside: tuple[str, ...] = ()
    stores: tuple[str, ...] = ()


_RUST = (".cargo/registry", ".cargo/git/checkouts", ".rustup/settings.toml", ".rustup/toolchains")
_COREPACK = (".cache/node/corepack",)
_VERSION_MANAGER = ("bin", "libexec", "plugins", "pyenv.d", "rbenv.d", "version", "versions")
_LAYOUTS = (
    _Layout(".cargo/bin", stores=_RUST),
    _Layout("versions/node/*/bin", beside=("include", "lib")),
    _Layout("go/bin", stores=("go/pkg/mod",)),
    _Layout(".local/share/pnpm"),
    _Layout("Library/pnpm"),
    _Layout(".volta/bin", stores=(".volta/bin", ".volta/tools", ".volta/layout.v3", ".volta/layout.v4")),
    _Layout(".*env/shims", beside=_VERSION_MANAGER),
    _Layout(
        ".asdf/shims", beside=("bin", "lib"), stores=(".asdf/installs", ".asdf/plugins", ".tool-versions")
    ),
    _Layout("mise/shims", stores=(".local/share/mise/installs",)),
)
_STORES_OF_TOOLS = {"cargo": _RUST, "go": ("go/pkg/mod",), "corepack": _COREPACK}
# The variables with which a user moves a store out of their home.
_MOVED_BY = {"go/pkg/mod": "GOMODCACHE", "go": "GOPATH", ".cargo": "CARGO_HOME", ".rustup": "RUSTUP_HOME"}


@dataclass(slots=True)
class Toolchains:
    """What commands need of the tools on PATH.

    `places` are to be readable. `programs` maps each test tool's name to its file, and `stores` are what
    the tools look for in HOME, by their names there.
    """

    places: list[Path] = field(default_factory=list)
    programs: dict[str, Path] = field(default_factory=dict)
    stores: dict[str, Path] = field(default_factory=dict)


def find_toolchains(command: str, top: Path) -> Toolchains:
    """Find the known tools and those that `command` names, outside the project's folder `top`."""
    found, stores = Toolchains(), list[str]()
    path = [each for each in search_path() if not each.resolve().is_relative_to(top)]
    for folder in path:
        for layout in _LAYOUTS:
            if folder.match(layout.programs):
                found.places += [folder, *_existing(folder.parent, layout.beside)]
                stores += layout.stores
        if folder.name in ("bin", "sbin") and not under(folder.resolve(), (user_home().resolve(), *SYSTEM)):
            found.places.append(folder)
    for name in dict.fromkeys((*_TOOLS, *re.findall(r"(?<![\w./-])\w[\w.+-]*", command))):
        if program := shutil.which(name, path=os.pathsep.join(map(str, path))):
            found.programs[name] = Path(program)
            found.places += installation(Path(program))
            stores += _STORES_OF_TOOLS.get(name, ())
    _add_xcode(found)
    found.stores = {name: store for name in stores if os.path.exists(store := _store(name))}
    found.places += found.stores.values()
    return found


def installation(program: Path) -> list[Path]:
    """Return the places that a program needs: the installation at each link to it, and its interpreter's."""
    places: list[Path] = []
    programs = [program]
    for each in programs:
        for step in _links(each):
            places += _installed_with(step)
            programs += [other for other in _interpreters(step) if other not in programs]
    return list(dict.fromkeys(name for place in places for name in (place, place.resolve())))


def search_path() -> list[Path]:
    """Return the folders on PATH. A relative one is left out, since it depends on the current folder."""
    return [Path(os.path.normpath(each)) for each in os.get_exec_path() if os.path.isabs(each)]


def user_home() -> Path:
    return Path(os.path.expanduser("~"))


def _add_xcode(found: Toolchains) -> None:
    """Use Xcode's real git and make. Those in /usr/bin look them up in a cache that no command may write."""
    for folder in (os.environ.get("DEVELOPER_DIR", ""), *_XCODE, "/Library/Developer/CommandLineTools"):
        if os.path.isabs(folder) and (developer := Path(folder).resolve()).joinpath("usr/bin").is_dir():
            found.places.append(
                next((each for each in developer.parents if each.suffix == ".app"), developer)
            )
            for real in _existing(developer / "usr/bin", ("git", "make")):
                if found.programs.get(real.name) == Path("/usr/bin", real.name):
                    found.programs[real.name] = real
            return


def _installed_with(program: Path) -> list[Path]:
    for folder in reversed(program.parents):
        if folder.name == "node_modules":
            return [folder]
    prefix = program.parent.parent
    shared = prefix.resolve() in (user_home().resolve(), user_home().resolve() / ".local")
    if program.parent.name == "bin" and not shared and _existing(prefix, ("lib", "libexec", "pyvenv.cfg")):
        return _existing(prefix, _PARTS + _GO if (prefix / "pkg/tool").is_dir() else _PARTS)
    packages = [*prefix.glob("lib/python*")] if shared else []
    return packages if program.is_symlink() else [program, *packages]


def _interpreters(program: Path) -> Iterator[Path]:
    """Yield the program that a script's `#!` names, and the Python that a virtual environment came from."""
    if named := re.match(r"#! *(/\S+)", _start_of(program)):
        yield Path(named[1])
    if program.name.startswith("python"):
        homes = re.findall(r"(?m)^home *= *(/.+)$", _start_of(program.parent.parent / "pyvenv.cfg"))
        yield from (Path(home, "python3") for home in homes)


def _store(name: str) -> Path:
    for start, variable in _MOVED_BY.items():
        if Path(name).is_relative_to(start) and os.path.isabs(moved := os.environ.get(variable, "")):
            return Path(moved.split(os.pathsep)[0], Path(name).relative_to(start))
    return user_home() / name


def _existing(folder: Path, names: Collection[str]) -> list[Path]:
    return [folder / name for name in names if os.path.exists(folder / name)]


def _links(place: Path) -> Iterable[Path]:
    for _ in range(_MOST_LINKS):
        yield place
        if not place.is_symlink():
            return
        place = Path(os.path.normpath(place.parent.resolve() / place.readlink()))


def _start_of(file: Path) -> str:
    try:
        with file.open("rb") as opened:
            return os.fsdecode(opened.read(1024))
    except OSError:
        return ""
