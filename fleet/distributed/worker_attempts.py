"""A worker's side of an attempt: the same gate, on files and services that come over the line."""

import contextlib
import secrets
from dataclasses import replace
from pathlib import Path

from fleet.distributed.attempt_request import AttemptRequest, WorkspaceSpec, blobs_written_by
from fleet.distributed.channel import Channel
from fleet.distributed.relay import BlobMirror, RelayedDecisions, RelayedJournal, RelayedLedger
from fleet.gate.attempt import produce_and_judge
from fleet.loop.scope import ModelSource, Scope
from fleet.runtime.assembly import RunCallbacks, build_run
from fleet.store.records import Attempt
from fleet.store.secrets import Secrets
from fleet.store.serialization import dump, load
from fleet.store.steps import Step
from fleet.types.agent import Agent
from fleet.types.home import HomeConfig
from fleet.types.messages import Json
from fleet.workspace import PrivateCopy, Workspace, open_workspace
from fleet.workspace.repository import Repository
from fleet.workspace.tree import Snapshot, remove


class WorkerAttempts:
    """Makes the attempts of one sitting, under `scratch`."""

    def __init__(self, home: HomeConfig, models: ModelSource, scratch: Path) -> None:
        self._home, self._models, self._scratch = home, models, scratch.resolve()
        self._secrets = Secrets.of(home)
        self._opened: tuple[Workspace, BlobMirror] | None = None

    async def make(self, agent: Agent, message: Json, line: Channel) -> Json:
        brief, folder = load(AttemptRequest, message), self._scratch / secrets.token_hex(8)
        workspace, mirror = self._opened = self._opened or self._open(brief.files)
        await mirror.fetch([brief.files.base], line)
        base = Snapshot.load(mirror.blobs.get(brief.files.base))
        written = blobs_written_by(entry.value for entry in brief.entries)
        written |= {change.after.blob for change in brief.task.kept if change.after}
        await mirror.fetch(written.union(state.blob for state in base.files.values()), line)
        copy = await workspace.copy_of(base, folder.name, brief.task.kept, writable=brief.files.writable)
        scope = self._scope(brief, line, mirror, folder, copy)
        try:
            async with contextlib.aclosing(scope.run.servers):
                made = await produce_and_judge(
                    agent, brief.task, scope, copy if brief.files.writable else None
                )
        finally:
            await copy.discard()
            remove(folder)
        value: Json = dump(Attempt, replace(made, diff=""))
        await mirror.deliver(blobs_written_by([value]), line)
        return value

    def _open(self, files: WorkspaceSpec) -> tuple[Workspace, BlobMirror]:
        """An empty folder stands for the user's workspace, with the same bounds."""
        origin = self._scratch / "workspace"
        origin.mkdir()
        protected = (*self._home.protected, *(origin / path for path in files.fenced))
        workspace = open_workspace(
            origin,
            store=self._scratch / "run",
            protected=protected,
            sandbox=self._home.sandbox,
            project=self._home.project.for_run(self._home.env, files.test),
            keys=self._secrets,
        )
        repository = Repository(origin, origin / ".git" / "hooks", ())
        workspace.site.bounds.repository = repository if files.repository else None
        return workspace, BlobMirror(workspace.site.blobs)

    def _scope(
        self, brief: AttemptRequest, line: Channel, mirror: BlobMirror, folder: Path, copy: PrivateCopy
    ) -> Scope:
        ledger = RelayedLedger(line, brief.spent)
        run = build_run(
            self._home,
            replace(brief.options, workspace=str(copy.root), actions={brief.part: brief.actions}),
            run_id=brief.run,
            folder=folder,
            models=self._models,
            ledger=ledger,
            callbacks=RunCallbacks(lambda event: line.send({"event": event.kind, "data": event.data})),
            attempt_slots=1,
            secrets=self._secrets,
            decisions=RelayedDecisions(brief, folder),
        )
        step = Step(RelayedJournal(brief, line, mirror, ledger, folder), brief.key)
        return Scope(run, step, copy, brief.part, brief.payers)
