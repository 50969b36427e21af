"""Finding the project's Python, and where its editable installs import from."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from fleet.workspace.toolchains import search_path, user_home

_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_SHIM_SECONDS = 10


def find_python(origin: Path, top: Path, *, from_shell: bool) -> Path:
    """Return the Python for commands. Without `from_shell` it is the project's own, or else Fleet's."""
    return next(filter(os.path.exists, _candidates(origin, top, from_shell)), Path(sys.executable))


def is_virtual(prefix: Path) -> bool:
    return os.path.isfile(prefix / "pyvenv.cfg")


def is_environment(prefix: Path) -> bool:
    return is_virtual(prefix) or os.path.isdir(prefix / "conda-meta")


def editable_installs(python: Path, origin: Path) -> tuple[dict[Path, Path], list[Path]]:
    """Return the editable installs of the workspace, and the source folders of other editable projects.

    The first maps each folder that Python imports from to the place in the workspace that it stands for.

    An install of another checkout of this project, such as the main one of a git worktree, counts as an
    install of the workspace. Otherwise the tests would pass or fail on code that no change touches.
    """
    own, others = {}, []
    for source, folder in _editable(python):
        checkout = next((each for each in (folder, *folder.parents) if project_name(each)), None)
        if folder.resolve().is_relative_to(origin):
            own[folder] = folder.resolve()
        elif checkout and project_name(checkout) == project_name(origin):
            own[folder] = origin / folder.relative_to(checkout)
        elif checkout and not origin.is_relative_to(source.resolve()):
            others.append(source)
    return own, others


def _candidates(origin: Path, top: Path, from_shell: bool) -> Iterator[Path]:
    active = list(_active_environments()) if from_shell else []
    # Fleet's own environment and conda's base are often active for reasons unrelated to the project.
    incidental = [each for each in active if each == Path(sys.prefix) or (each / "condabin").is_dir()]
    own = [origin / name for name in (".venv", "venv", "env")]
    own += [folder / ".venv" for folder in origin.parents if folder.is_relative_to(top)]
    own = list(filter(is_environment, own))
    for prefix in (*(each for each in active if each not in incidental), *own, *incidental):
        yield prefix / "bin/python"
    if from_shell and (python := _python_with_pytest(origin, top)):
        yield python


def _active_environments() -> Iterator[Path]:
    first = shutil.which("python3", path=os.pathsep.join(map(str, search_path())))
    if first and is_virtual(Path(first).parent.parent):
        yield Path(first).parent.parent
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if os.path.isabs(prefix := os.environ.get(name, "")):
            yield Path(prefix)


def _python_with_pytest(origin: Path, top: Path) -> Path | None:
    """Return the `python3` on PATH, if pytest is installed for it."""
    path = os.pathsep.join(str(each) for each in search_path() if not each.resolve().is_relative_to(top))
    if not (found := shutil.which("python3", path=path)) or not shutil.which("pytest", path=path):
        return None
    python = _behind_shim(Path(found), origin) if Path(found).parent.name == "shims" else Path(found)
    for_user = user_home() / ".local/lib" / python.resolve().name / "site-packages/pytest"
    return python if python.with_name("pytest").exists() or for_user.exists() else None


def _behind_shim(shim: Path, origin: Path) -> Path:
    """Return the Python that a version manager, such as pyenv, picks for the workspace."""
    argv = [str(shim), "-I", "-S", "-c", "import sys; print(sys.executable)"]
    try:
        done = subprocess.run(
            argv, cwd=origin, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SHIM_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return shim
    return Path(os.fsdecode(done.stdout.strip()))


def _editable(python: Path) -> Iterator[tuple[Path, Path]]:
    """Yield the source of each editable install, and the folder from which it can be imported."""
    for packages in python.parent.parent.glob("lib/python*/site-packages"):
        for file in packages.glob("*.pth"):
            yield from ((Path(line),) * 2 for line in _text(file).splitlines() if line.startswith("/"))
        for file in (*packages.glob("__editable__*.py"), *packages.glob("_editable_impl_*.py")):
            for name, path in re.findall(r"'([\w.]+)'[:,] *'(/[^']+?)(?:/__init__\.py)?'", _text(file)):
                source = Path(path) if os.path.exists(path) else Path(f"{path}.py")
                yield from ((source, folder) for folder in source.parents[name.count(".") :][:1])


def project_name(folder: Path) -> str | None:
    """Return the name of the Python project in a folder, if it holds one."""
    text = "\n".join(_text(folder / name) for name in _PROJECT_FILES)
    found = re.search(r"""(?m)(?:^\s*|setup\()name\s*=\s*["']?([\w.-]+)""", text)
    return found[1] if found else None


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""
