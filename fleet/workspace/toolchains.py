"""The toolchains on PATH under the user's home, and the parts of each that hold no credentials."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class _Layout:
    """`programs` is a glob from the user's home. `beside` starts at its parent, and `stores` at the home."""

    programs: str
    beside: tuple[str, ...] = ()
    stores: tuple[str, ...] = ()


_GO = ("api", "go.env", "lib", "pkg/include", "pkg/tool", "src", "VERSION")
_GO_MODULES = ("go/pkg/mod",)
# Only known layouts, part by part: a folder such as ~/bin or ~/.cargo can hold a token.
_LAYOUTS = (
    _Layout(".cargo/bin", stores=(".cargo/registry", ".rustup/settings.toml", ".rustup/toolchains")),
    _Layout(".nvm/versions/node/*/bin", beside=("include", "lib")),
    _Layout("go/bin", stores=_GO_MODULES),
    _Layout("sdk/go*/bin", beside=_GO, stores=_GO_MODULES),
    _Layout(".local/go/bin", beside=_GO, stores=_GO_MODULES),
)


@dataclass(frozen=True, slots=True)
class Toolchain:
    """`stores` are what it looks for in HOME, by their names there."""

    programs: Path
    folders: tuple[Path, ...]
    stores: dict[str, Path]


def find_toolchains() -> Iterator[Toolchain]:
    home = Path(os.path.expanduser("~"))
    for programs in filter(os.path.isdir, map(Path, os.get_exec_path())):
        for layout in _LAYOUTS:
            if programs in home.glob(layout.programs):
                stores = {name: home / name for name in layout.stores if os.path.exists(home / name)}
                beside = filter(os.path.exists, (programs.parent / name for name in layout.beside))
                yield Toolchain(programs, (programs, *beside, *stores.values()), stores)
