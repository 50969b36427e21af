"""Turning an agent's parked items into training cases, each with the workspace that its run found."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from fleet.config.cases import Case, Checkout
from fleet.evals.promote import LARGEST_FIXTURE, case_input, case_name, works_on_files
from fleet.gate.copies import needs_copy
from fleet.parsing.names import fold
from fleet.store import keys
from fleet.store.disk import writing
from fleet.store.journal import Journal
from fleet.store.parked import ParkedList
from fleet.store.runs import RunFolder
from fleet.store.secrets import Secrets
from fleet.types.agent import Agent
from fleet.types.checks import Check
from fleet.types.errors import FleetError, Reason
from fleet.types.home import HomeConfig
from fleet.types.messages import Json
from fleet.workspace import Workspace, open_workspace
from fleet.workspace.blobs import BlobStore
from fleet.workspace.history import History
from fleet.workspace.paths import prefixes
from fleet.workspace.tree import Snapshot, write_file


def parked_cases(agent: Agent, home: HomeConfig, scratch: Path, notify: Callable[[str], None]) -> list[Case]:
    """Return a case for each of the agent's parked items. Their files are laid out under `scratch`."""
    parked, secrets, cases = ParkedList(home.state), Secrets.of(home), []
    # A blocked item never ran, and lacks its inputs.
    items = [i for i in parked.read() if fold(i["agent"] or "") == fold(agent.name)]
    runs = {each.id: each for each in RunFolder.all(home.state)}
    for number, item in enumerate(each for each in items if each["reason"] != Reason.BLOCKED):
        name, files, checkout = case_name(item), None, None
        try:
            task = secrets.redact(case_input(item))
            if works_on_files(agent.name, home):
                files, run = scratch / f"item-{number}" / "workspace", runs.get(item["run_id"])
                _lay_out(*_workspace_of(item, run, home, files.parent, notify), files)
                if needs_copy(agent, home):
                    checkout = _project_of(item, run, notify)
        except FleetError as error:
            notify(f"Item {item['id']} is left out. {error}")
            continue
        expect = (Check("graded", True),)
        cases.append(
            Case(name, parked.path, 1, task, expect, files=files, checkout=checkout, tags=("parked",))
        )
    notify(f"Training cases from parked items: {len(cases)}.")
    return cases


def _project_of(item: Json, run: RunFolder | None, notify: Callable[[str], None]) -> Checkout | None:
    """Return the project that lends a case its installed packages and settings, so that its tests can run."""
    root = _root_of(item, run)
    try:
        History(root).require("HEAD")
    except FleetError:
        notify(f"{root} has no git history, so the case of item {item['id']} gets none of its packages.")
        return None
    return Checkout(root, "HEAD", run.header().order.test if run else None)


def _root_of(item: Json, run: RunFolder | None) -> Path:
    if not (root := item["workspace"] or (run and run.header().order.workspace)):
        raise FleetError("It names no workspace.")
    return Path(root)


def _workspace_of(
    item: Json, run: RunFolder | None, home: HomeConfig, store: Path, notify: Callable[[str], None]
) -> tuple[Snapshot, BlobStore]:
    """Return the files that the item's first attempt started from, and the store of their contents.

    A run keeps them only for an agent that works in a private copy. For any other, today's files stand in.
    """
    if run and (run.path / "blobs.db").is_file():
        context = open_workspace(run.path, store=run.path, protected=(), sandbox=home.sandbox).context
        top = Workspace(run.path, context, "branch" if item["branch"] else "")
        attempts = (keys.enclosing_parts(entry.key).get(item["part"]) for entry in Journal.read(run.journal))
        attempt = next(filter(None, attempts), None)
        # A run with --no-apply works in a copy of its own, under the key "run".
        if base := top.innermost_fork(["run", *(prefixes(attempt) if attempt else ())]):
            return base, context.blobs
    root = _root_of(item, run)
    workspace = open_workspace(root, store=store, protected=home.protected, sandbox=home.sandbox)
    notify(f"The run of item {item['id']} kept no files, so its case starts from {root} as it is now.")
    return asyncio.run(workspace.snapshot()), workspace.context.blobs


def _lay_out(snapshot: Snapshot, blobs: BlobStore, folder: Path) -> None:
    size, contents = 0, blobs.each([state.blob for state in snapshot.files.values()])
    with writing(folder):
        for each in ("", *snapshot.folders):
            (folder / each).mkdir(parents=True, exist_ok=True)
        for (path, state), content in zip(snapshot.files.items(), contents, strict=True):
            if (size := size + len(content)) > LARGEST_FIXTURE:
                raise FleetError(f"Its workspace is over the limit of {LARGEST_FIXTURE:,} bytes for a case.")
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            write_file(folder / path, state, content)
