"""Importing the Python files in an agent's folder: tools, checks and graph functions.

Each folder becomes a package of its own, so two agents can both have a `common.py`, and `sys.path` is
left alone.
"""

import builtins
import hashlib
import importlib.util
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from fleet.tools.stdout import prints_to_stderr
from fleet.types.errors import Reason, Stop

_PREFIX = "_fleet_folder_"
_lock = threading.RLock()
_modules: dict[Path, ModuleType] = {}


def load_function(file: Path, name: str) -> Callable[..., Any]:
    """Return the function `name` from `file`, importing it once. Any failure raises `Stop(AGENT_ERROR)`."""
    if file not in _modules:
        try:
            with _lock, prints_to_stderr():
                _modules[file] = _import(file.absolute())
        except (Exception, SystemExit) as error:
            raise Stop(
                Reason.AGENT_ERROR, f"cannot import {file}: {describe_exception(error, file)}"
            ) from error
    function: Callable[..., Any] | None = getattr(_modules[file], name, None)
    if not callable(function):
        raise Stop(Reason.AGENT_ERROR, f'{file} has no function "{name}"')
    return function


def forget_modules() -> None:
    """Clear the import cache of agents' files, so that edited ones are imported again."""
    with _lock:
        _modules.clear()
        for name in [name for name in sys.modules if name.startswith(_PREFIX)]:
            del sys.modules[name]
        importlib.invalidate_caches()


def describe_exception(error: BaseException, file: Path | None = None) -> str:
    """Describe an exception in one line, with its innermost frame in the folder of `file`."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        place = Path(frame.f_code.co_filename)
        if file and place.is_relative_to(file.parent.resolve()):
            return f"{text} ({place.name}:{line})"
    return text


def _import(file: Path) -> ModuleType:
    folder = file.parent.resolve()
    name = f"{_package(folder)}.{file.stem.replace('.', '-')}"
    if name not in sys.modules:
        path = str(folder / file.name)
        spec = importlib.util.spec_from_file_location(name, path, loader=_Loader(name, path))
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _package(folder: Path) -> str:
    """Return the name of the synthetic package for a folder, creating it on first use."""
    name = _PREFIX + hashlib.sha256(bytes(folder)).hexdigest()[:16]
    if name not in sys.modules:
        if _FINDER not in sys.meta_path:
            sys.meta_path.insert(0, _FINDER)
        spec = ModuleSpec(name, None)
        spec.submodule_search_locations = [str(folder)]
        sys.modules.setdefault(name, importlib.util.module_from_spec(spec))
    return name


class _Finder:
    """An import hook that loads every file of a synthetic package with `_Loader`."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(_PREFIX) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


_FINDER = _Finder()


class _Loader(SourceFileLoader):
    """A loader that writes no bytecode, and lets a module import its sibling files by their bare names."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
        super().exec_module(module)

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        top = name.partition(".")[0]
        sibling = None if level else self._sibling(top)
        if sibling is None:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(sibling + name.removeprefix(top), globals, locals, fromlist)
        return module if fromlist else sys.modules[sibling]

    def _sibling(self, name: str) -> str | None:
        """Return the full name of the sibling module `name`, if there is one."""
        file = Path(self.path)
        # A tool's file is often named after the library that it imports: `calendar.py`, `github.py`.
        if name in sys.stdlib_module_names or name in ("fleet", file.stem):
            return None
        root = Path(sys.modules[self.name.partition(".")[0]].__path__[0])
        for folder in (file.parent, root):
            if (folder / f"{name}.py").is_file():
                return f"{_package(folder)}.{name}"
            if any((folder / name).glob("*.py")):
                # A check that imports from `tools/` must get the very modules that the tools use.
                return (
                    _package((folder / name).resolve()) if name == "tools" else f"{_package(folder)}.{name}"
                )
        return None
