"""Removing agents, or the shipped eval cases, from a home. What is removed is moved to `state/removed/`."""

import shutil
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from fleet.config import LoadResult, shipped
from fleet.config.evals import FLEET_ROW, EvalSuite, read_evals, row_names
from fleet.config.subagents import edited_parent
from fleet.evals.trials.recordings import recording_path
from fleet.parsing.fingerprint import is_junk
from fleet.parsing.names import match, quote, unknown
from fleet.setup.adding import agents_above
from fleet.setup.baseline import updated_baseline
from fleet.setup.source_record import content_hash
from fleet.setup.staging import new_errors, preview
from fleet.store.disk import write_atomically, writing
from fleet.types.errors import FleetError


@dataclass(slots=True)
class Removal:
    """What a removal took out. `cases` holds shipped cases by row, and `kept_in` is where it all went."""

    agents: list[str]
    parents: list[str]
    cases: dict[str, list[str]] = field(default_factory=dict)
    moved: list[Path] = field(default_factory=list)
    kept_in: Path | None = None


def remove(
    loaded: LoadResult, typed: Sequence[str], *, shipped_evals: bool, env: Mapping[str, str]
) -> Removal:
    """Remove agents, from their parents and the baseline too. Refuses if the home would no longer load."""
    home, names = loaded.home.path, _named(loaded, typed)
    removal = Removal(names, _parents(loaded, names))
    rows = [row for row in row_names(loaded) if row not in names]
    if not shipped_evals:
        # The shipped cases of the whole team describe the shipped team, and no other.
        broken_up = set(names) & set(shipped.agent_names())
        rows = [row for row in rows if broken_up and row in (shipped.ROOT, FLEET_ROW)]
    evals_paths = []
    for evals in read_evals(loaded, rows):
        cases, paths = _shipped_cases(evals, home)
        removal.cases |= {evals.row: cases} if cases else {}
        evals_paths += paths
    edits = {
        path: content
        for parent in removal.parents
        for path, content in edited_parent(home, loaded.folders[parent], remove=names).items()
    }
    # An agent goes before those that it calls, so that the home loads after a kill at any point.
    ordered = sorted(names, key=lambda name: len(agents_above(loaded, [name])))
    folders = [loaded.folders[name] for name in ordered]
    changes = {**edits, **dict.fromkeys([*evals_paths, *folders])}
    with preview(home, {path.relative_to(home): new for path, new in changes.items()}, env) as after:
        if errors := new_errors(loaded, after):
            listed = "".join(
                f"{each.file}:{each.line}: this needs what would be removed\n" for each in errors
            )
            raise FleetError(f"{listed}Nothing was changed. Edit those lines first.")
        gone = set(row_names(loaded)) - set(row_names(after))
        baseline = updated_baseline(
            home, after, parents=agents_above(loaded, names), dropped_rows=gone, dropped_cases=removal.cases
        )
    _carry_out(home, removal, baseline, evals_paths, edits, folders)
    return removal


def _named(loaded: LoadResult, typed: Sequence[str]) -> list[str]:
    names = []
    for each in typed:
        if (name := match(each, loaded.names)) is None:
            raise FleetError(unknown("agent", each, loaded.names))
        if name in (loaded.home.root, loaded.home.grader):
            raise FleetError(f"{quote(name)} is the root or the grader. Name another in fleet.yaml first.")
        names.append(name)
    return list(dict.fromkeys(names))


def _parents(loaded: LoadResult, names: Collection[str]) -> list[str]:
    """Return the agents that list one of these as a subagent, unless one cannot work without it."""
    parents = [
        agent
        for agent in loaded.written.values()
        if agent.name not in names and set(agent.subagents) & set(names)
    ]
    needy = [
        agent.name
        for agent in parents
        if agent.graph or (agent.name != loaded.home.root and set(agent.subagents) <= set(names))
    ]
    if needy:
        raise FleetError(
            f"{', '.join(needy)} cannot work without it, so nothing was changed. Edit that first, "
            f"or remove them together: fleet remove {' '.join([*names, *needy])}"
        )
    return [agent.name for agent in parents]


def _shipped_cases(evals: EvalSuite, home: Path) -> tuple[list[str], list[Path]]:
    """Return the cases in a row's files that are as they were shipped, and the paths that go with them."""

    def is_shipped(path: Path) -> bool:
        original = shipped.starter() / path.relative_to(home)
        return original.is_file() and content_hash(original.read_bytes()) == content_hash(path.read_bytes())

    files = [file for file in dict.fromkeys(case.file for case in evals.cases) if is_shipped(file)]
    cases = [case.name for case in evals.cases if case.file in files]
    recordings = [path for name in cases if (path := recording_path(evals.folder, name)).is_file()]
    folder = evals.folder / "cases" if evals.folder == home / "evals" else evals.folder
    others = (
        path
        for path in folder.rglob("*")
        if path.is_file() and path not in recordings and not any(map(is_junk, path.relative_to(home).parts))
    )
    if not cases or not all(map(is_shipped, others)):
        return cases, [*recordings, *files]
    return cases, [*(path for path in recordings if not path.is_relative_to(folder)), folder]


def _carry_out(
    home: Path,
    removal: Removal,
    baseline: Mapping[Path, bytes],
    evals_paths: Sequence[Path],
    parents: Mapping[Path, bytes],
    folders: Sequence[Path],
) -> None:
    """Make the changes. The folders go last, so that the same command finishes one that was killed."""
    if not (evals_paths or folders):
        return
    removed = home / "state" / "removed"
    with writing(removed):
        removed.mkdir(parents=True, exist_ok=True)
        kept_in = Path(tempfile.mkdtemp(prefix=f"{datetime.now(UTC):%Y%m%d-%H%M%S}-", dir=removed))
    removal.kept_in = kept_in
    steps: dict[Path, bytes | None] = {
        **baseline,
        **dict.fromkeys(evals_paths),
        **parents,
        **dict.fromkeys(folders),
    }
    for path, content in steps.items():
        copy = kept_in / path.relative_to(home)
        with writing(path):
            copy.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                shutil.move(path, copy)
                removal.moved.append(path)
            else:
                shutil.copyfile(path, copy)
                write_atomically(path, content)
