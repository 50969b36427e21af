"""Turning a parked item into an eval case, which fails until its agent is fixed."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fleet.config import LoadResult
from fleet.config.evals import FLEET_ROW
from fleet.evals.case_text import case_file_text
from fleet.gate.copies import needs_copy
from fleet.parsing.fingerprint import is_junk
from fleet.parsing.layout import has_adapter, names_in
from fleet.parsing.names import match, quote
from fleet.prompts import render
from fleet.store.disk import writing
from fleet.store.secrets import Secrets
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.messages import Json
from fleet.types.work import Task

LARGEST_FIXTURE = 50_000_000
PARKED_PREFIX = "parked-"


@dataclass(frozen=True, slots=True)
class Promotion:
    """The case made from a parked item. `lacks_files` is true if the agent needs files and it has none."""

    row: str
    case: str
    file: Path
    fixture: Path | None
    lacks_files: bool


def promote(item: Json, reading: LoadResult, files: Path | None) -> Promotion:
    """Write the case, and copy `files` as its fixture. It overwrites nothing, and undoes a failure."""
    home = reading.home
    row, agent, evals, cases = _destination(item["agent"], reading)
    name = case_name(item)
    file, fixture = cases / f"{name}.yaml", evals / "fixtures" / name if files else None
    for path in file, fixture:
        if path and os.path.lexists(path):
            raise FleetError(f"{path} already exists. Edit it, or delete it and promote the item again.")
    text = case_text(name, Secrets.of(home).redact(case_input(item)), f"fixtures/{name}" if files else None)
    contents = list(_contents(files.resolve(), home)) if files else []
    with writing(file), contextlib.ExitStack() as undo:
        if files and fixture:
            fixture.mkdir(parents=True)
            undo.callback(shutil.rmtree, fixture, ignore_errors=True)
            _copy(contents, files.resolve(), fixture)
        cases.mkdir(parents=True, exist_ok=True)
        with file.open("xb") as new:
            undo.callback(file.unlink)
            new.write(text.encode())
        undo.pop_all()
    return Promotion(row, name, file, fixture, files is None and works_on_files(agent, home))


def case_name(item: Json) -> str:
    """Return the name of an item's case. An id may have been typed by hand, and the name is also a file's."""
    return PARKED_PREFIX + re.sub(r"[^\w-]", "-", item["id"], flags=re.ASCII)[:64]


def case_text(name: str, task: str, files: str | None) -> str:
    """Return the YAML of a case that holds a parked task."""
    # YAML cannot represent a lone surrogate.
    task = task.encode(errors="replace").decode()
    case = {"name": name, "input": task, **({"files": files} if files else {})}
    return case_file_text({**case, "tags": ["parked"], "expect": [{"graded": True}]})


def _destination(named: str | None, reading: LoadResult) -> tuple[str, str, Path, Path]:
    """Return where an agent's case goes: its row, the agent, its `evals/`, and the folder for the file."""
    home = reading.home
    if not named:
        return FLEET_ROW, home.root, home.path / "evals", home.path / "evals" / "cases"
    if (agent := match(named, reading.folders)) is None:
        raise FleetError(f"This item's agent, {quote(named)}, has no folder in agents/. Add it first.")
    folder = reading.folders[agent]
    if has_adapter(folder):
        raise FleetError(f"{agent} is scored by its evals/adapter.yaml. Add the case to that tool's own.")
    evals = names_in(folder).get("evals", folder / "evals")
    return agent, agent, evals, evals


def case_input(item: Json) -> str:
    """Return the item's task, followed by its inputs as a run would present them."""
    task = Task(item["task"], {name: str(output) for name, output in item["inputs"].items()})
    if not task.text.strip():
        raise FleetError(f"Item {item['id']} has no task. Give it one in state/parked.json.")
    return "\n\n".join(filter(None, (task.text, render("context", task=task, room=sys.maxsize))))


def works_on_files(agent: str, home: HomeConfig) -> bool:
    """Return whether the agent, or one that it can call, reads or writes the workspace."""
    return agent in home.agents and (
        needs_copy(home.agents[agent], home) or any(member.reading_grants for member in home.team(agent))
    )


def _contents(root: Path, home: HomeConfig) -> Iterator[Path]:
    """Yield the paths to copy into a fixture, parents first.

    A fixture will be committed, so `.env` files and the home's protected paths are left out.
    """
    folders, size = [root], 0
    try:
        for folder in folders:
            for path in sorted(folder.iterdir()):
                if is_junk(path.name) or path.name.startswith(".env") or path in home.protected:
                    continue
                if (size := size + path.lstat().st_size) > LARGEST_FIXTURE:
                    raise FleetError(
                        f"{root} is over the limit of {LARGEST_FIXTURE:,} bytes for a fixture. "
                        "Name a folder with only the files that the task needs."
                    )
                if path.is_dir() and not path.is_symlink():
                    folders.append(path)
                yield path
    except OSError as error:
        raise FleetError(f"cannot read {error.filename}: {error.strerror}") from error


def _copy(contents: list[Path], root: Path, fixture: Path) -> None:
    for path in contents:
        target = fixture / path.relative_to(root)
        try:
            if path.is_symlink() or path.is_file():
                shutil.copy(path, target, follow_symlinks=False)
            elif path.is_dir():
                target.mkdir()
        except OSError as error:
            raise FleetError(f"cannot copy {path} to {target}: {error.strerror}") from error
