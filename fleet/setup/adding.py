"""Adding an agent to a home, and updating one from its source.

Each is planned first, so that it can be shown. The writes are in an order that a second try can finish.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from fleet.config import LoadResult, shipped
from fleet.config.scaffold import require_valid_name
from fleet.config.subagents import edited_parent
from fleet.parsing.fingerprint import folder_hashes
from fleet.parsing.layout import names_in
from fleet.parsing.names import fold, match, quote
from fleet.setup.baseline import updated_baseline
from fleet.setup.new_home import agent_files
from fleet.setup.review import Review, review
from fleet.setup.source_record import SourceRecord, content_hash, encode_record, read_record
from fleet.setup.sources import RECORD, Source, fetch
from fleet.setup.staging import add_files, changing, new_errors, preview
from fleet.store.disk import remove_drafts, write_atomically, writing
from fleet.types.errors import FleetError


@dataclass(frozen=True, slots=True)
class FileChange:
    """A file that changed in the source. It is `kept` as it is here if the user changed it too."""

    path: str
    status: Literal["added", "changed", "removed", "kept"]
    old: bytes | None
    new: bytes | None


@dataclass(frozen=True, slots=True)
class Addition:
    """A planned change to a home, with paths relative to it.

    `files` are those of new folders. `edits` change or, with None, delete other files, which held `expected`
    when the plan was made.
    """

    home: Path
    agents: Sequence[str]
    parent: str | None
    files: Mapping[Path, bytes] = field(default_factory=dict)
    edits: Mapping[Path, bytes | None] = field(default_factory=dict)
    expected: Mapping[Path, bytes | None] = field(default_factory=dict)
    executable: frozenset[Path] = frozenset()
    source: Source | None = None
    commit: str | None = None
    review: Review | None = None
    changes: Sequence[FileChange] = ()


def plan_shipped(
    loaded: LoadResult, typed: Sequence[str], parent: str | None, *, evals: bool, env: Mapping[str, str]
) -> Addition:
    """Plan to add shipped agents, and the subagents that they need and the home lacks."""
    home, names = loaded.home.path, []
    files: dict[Path, bytes] = {}
    for name in shipped.with_subagents(typed):
        if name in (shipped.ROOT, shipped.GRADER):
            raise FleetError(
                f"{quote(name)} is the shipped root or grader; `fleet init --only {name}` adds those."
            )
        if (folder := names_in(home / "agents").get(name)) is None:
            files |= agent_files(name, home, evals=evals)
        elif folder_hashes(folder) != folder_hashes(shipped.starter() / "agents" / name):
            if match(name, typed):
                raise FleetError(f"agents/{folder.name} already exists, and differs from the shipped agent.")
            continue
        names.append(name)
    # A subagent that another agent already lists stays where the user put it.
    listed = {
        each for agent in loaded.written.values() if agent.name not in names for each in agent.subagents
    }
    wired = [name for name in names if match(name, typed) or name not in listed]
    return _completed(Addition(home, wired, parent, files), loaded, env, shipped_rows=names)


def plan_source(
    loaded: LoadResult, source: Source, name: str, parent: str | None, *, evals: bool, env: Mapping[str, str]
) -> Addition:
    """Plan to add someone else's agent."""
    home = loaded.home.path
    require_valid_name(name)
    if match(name, [loaded.home.root, loaded.home.grader, "fleet"]):
        raise FleetError(
            f"{quote(name)} names the root, the grader or the fleet's row; choose another with --name."
        )
    if folder := names_in(home / "agents").get(fold(name)):
        record = read_record(folder)
        if record is None or str(record.source_from(home)) != str(source):
            raise FleetError(f"agents/{folder.name} already exists; choose another name with --name.")
        # Only its parent is left to do, if an earlier try was killed.
        plan = Addition(home, [folder.name], parent, source=source, commit=record.commit)
        return _completed(plan, loaded, env, reviewed=list(record.files))
    fetched, folder = fetch(source), Path("agents", name)
    wanted = {
        path: content for path, content in fetched.files.items() if evals or not path.startswith("evals/")
    }
    files = {folder / path: content for path, content in wanted.items()}
    files[folder / RECORD] = encode_record(source, fetched, home)
    executable = frozenset(folder / path for path in fetched.executable if path in wanted)
    plan = Addition(home, [name], parent, files, executable=executable, source=source, commit=fetched.commit)
    return _completed(plan, loaded, env, reviewed=list(wanted))


def plan_update(
    loaded: LoadResult, name: str, env: Mapping[str, str], source: Source | None = None
) -> Addition:
    """Plan to take what changed in an agent's source, in the files that the user has not changed."""
    home, folder = loaded.home.path, loaded.folders[name]
    if (record := read_record(folder)) is None:
        raise FleetError(
            f"{name} was not added from a path or a git URL, so it has no source to update from."
        )
    source = source or record.source_from(home)
    fetched, inside = fetch(source), folder.relative_to(home)
    changes = _changes(folder, record, fetched.files)
    taken = {each.path: each.new for each in changes if each.status != "kept"}
    edits = {inside / path: content for path, content in taken.items()}
    # The record comes last, so that an update that was killed is still due.
    if (encoded := encode_record(source, fetched, home)) != _content(folder / RECORD):
        edits[inside / RECORD] = encoded
    executable = frozenset(inside / path for path in fetched.executable if path in taken)
    plan = Addition(home, [name], None, {}, edits, {}, executable, source, fetched.commit, changes=changes)
    return _completed(plan, loaded, env, reviewed=[path for path, new in taken.items() if new is not None])


def _changes(folder: Path, record: SourceRecord, files: Mapping[str, bytes]) -> list[FileChange]:
    changes = []
    without_evals = not os.path.lexists(folder / "evals") and any(
        path.startswith("evals/") for path in record.files
    )
    for path in sorted({*record.files, *files}):
        here, new = _content(folder / path), files.get(path)
        base, ours, theirs = record.files.get(path), _hash(here), _hash(new)
        if theirs in (base, ours) or (without_evals and path.startswith("evals/")):
            continue
        # A link, or a folder where the source has a file, is the user's own doing too.
        is_own = ours != base or _is_blocked(folder, path)
        status: Literal["added", "changed", "removed"] = (
            "added" if here is None else "removed" if new is None else "changed"
        )
        changes.append(FileChange(path, "kept" if is_own else status, here, new))
    return changes


def _is_blocked(folder: Path, path: str) -> bool:
    file = folder / path
    linked = file.resolve() != folder.resolve() / path
    return linked or file.is_dir() or any((folder / above).is_file() for above in Path(path).parents)


def _hash(content: bytes | None) -> str | None:
    return None if content is None else content_hash(content)


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes() if path.is_file() else None
    except OSError as error:
        raise FleetError(f"cannot read {path}: {error.strerror}.") from None


def _completed(
    plan: Addition,
    loaded: LoadResult,
    env: Mapping[str, str],
    *,
    shipped_rows: Sequence[str] = (),
    reviewed: Sequence[str] | None = None,
) -> Addition:
    """Return the plan with its edits to the parent and the baseline, if the home would load with it."""
    home, edits, parents = plan.home, dict(plan.edits), []
    if plan.parent:
        wired = edited_parent(home, loaded.folders[plan.parent], add=plan.agents)
        edits |= {path.relative_to(home): content for path, content in wired.items()}
        parents = agents_above(loaded, [plan.parent])
    with preview(home, {**plan.files, **edits}, env) as after:
        if errors := new_errors(loaded, after):
            listed = "".join(f"{each}\n" for each in errors)
            raise FleetError(f"{listed}Nothing was changed, since the home would then have these errors.")
        baseline = updated_baseline(home, after, added=shipped_rows, parents=parents)
        found = None if reviewed is None else review(plan.agents[0], loaded, after, reviewed)
    edits |= {path.relative_to(home): content for path, content in baseline.items()}
    return replace(plan, edits=edits, expected={path: _content(home / path) for path in edits}, review=found)


def agents_above(loaded: LoadResult, names: Sequence[str]) -> list[str]:
    """Return these agents, and all that can reach one of them."""
    home = replace(loaded.home, agents=loaded.written)
    return [name for name in home.agents if any(member.name in names for member in home.team(name))]


def apply(plan: Addition) -> None:
    """Write a plan, unless a file that it changes was edited while the user thought it over."""
    home = plan.home
    with changing(home):
        edited = [path for path, content in plan.expected.items() if _content(home / path) != content]
        edited += [path for path in plan.files if os.path.lexists(home / Path(*path.parts[:2]))]
        if edited:
            raise FleetError(f"{edited[0]} changed in the meantime. Run the command again.")
        add_files(home, plan.files, plan.executable & plan.files.keys())
        for path, content in plan.edits.items():
            remove_drafts(home / path)
            with writing(home / path):
                if content is None:
                    (home / path).unlink()
                else:
                    write_atomically(home / path, content)
                if path in plan.executable:
                    (home / path).chmod(0o755)
