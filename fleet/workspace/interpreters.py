"""Finding the project's interpreter, and the folders that it needs, wherever it was installed."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from fleet.workspace.paths import below
from fleet.workspace.tree import Snapshot

# Never the whole prefix, which can be the user's home or ~/.local.
_PARTS = ("bin", "lib", "lib64", "include", "pyvenv.cfg")
_MOST_LINKS = 16


def find_programs(origin: Path, top: Path, base: Snapshot) -> list[Path]:
    """The project's Python, looked for up to `top`, else Fleet's own; and Node if the project uses it."""
    own = [origin / name for name in (".venv", "venv", "env") if name in base.borrowed]
    own += [folder / ".venv" for folder in origin.parents if folder.is_relative_to(top)]
    programs = [next(filter(os.path.exists, (venv / "bin/python" for venv in own)), Path(sys.executable))]
    if "package.json" in base.files and (node := shutil.which("node")):
        programs.append(Path(node))
    return programs


def installation(program: Path) -> list[Path]:
    """The folders of each installation on the way to a program, by their given and their real names."""
    starts = [program, *(home / program.name for home in _homes(program))]
    prefixes = [step.parent.parent for start in starts for step in _links(start)]
    if program == Path(sys.executable):
        prefixes.append(Path(sys.base_prefix))
    prefixes += [prefix.resolve() for prefix in prefixes]
    return [
        prefix / part for prefix in dict.fromkeys(prefixes) for part in _PARTS if (prefix / part).exists()
    ]


def editable_paths(python: Path, origin: Path) -> list[str]:
    """The workspace's folders from which editable installs import."""
    places = []
    for packages in python.parent.parent.glob("lib/python*/site-packages"):
        for file in packages.glob("*.pth"):
            places += [Path(line) for line in _text(file).splitlines()]
        for file in (*packages.glob("__editable__*.py"), *packages.glob("_editable_impl_*.py")):
            places += [Path(module).parent for module in re.findall(r"'(/[^']+)'", _text(file))]
    inside = (below(place.resolve(), origin) for place in places if place.is_absolute())
    return [path for path in dict.fromkeys(inside) if path is not None]


def _homes(program: Path) -> list[Path]:
    """A virtual environment made with copies has no link to its Python, only this setting."""
    return [
        Path(home) for home in re.findall(r"(?m)^home *= *(/.+)$", _text(program.parents[1] / "pyvenv.cfg"))
    ]


def _links(place: Path) -> Iterator[Path]:
    for _ in range(_MOST_LINKS):
        yield place
        if not place.is_symlink():
            return
        place = Path(os.path.normpath(place.parent / place.readlink()))


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""
