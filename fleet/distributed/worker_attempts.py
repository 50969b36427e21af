"""The worker's side of an attempt: the usual gate, with files and services from the starting command."""

import contextlib
import secrets
from dataclasses import replace
from pathlib import Path

from fleet.distributed.attempt_request import AttemptRequest, WorkspaceSpec, blobs_written_by
from fleet.distributed.channel import JobChannel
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
    """Makes the attempts of one starting command, in folders under `scratch`."""

    def __init__(self, home: HomeConfig, models: ModelSource, scratch: Path) -> None:
        self._home, self._models, self._scratch = home, models, scratch.resolve()
        self._secrets = Secrets.of(home)
        self._opened: tuple[Workspace, BlobMirror] | None = None

    async def make(self, agent: Agent, message: Json, channel: JobChannel) -> Json:
        request, folder = load(AttemptRequest, message), self._scratch / secrets.token_hex(8)
        workspace, mirror = self._opened = self._opened or self._open(request.files)
        await mirror.fetch([request.files.base], channel)
        base = Snapshot.load(mirror.blobs.get(request.files.base))
        written = blobs_written_by(entry.value for entry in request.entries)
        written |= {change.after.blob for change in request.task.kept if change.after}
        await mirror.fetch(written.union(state.blob for state in base.files.values()), channel)
        copy = await workspace.copy_of(base, folder.name, request.task.kept, writable=request.files.writable)
        scope = self._scope(request, channel, mirror, folder, copy)
        try:
            async with contextlib.aclosing(scope.run.servers):
                made = await produce_and_judge(
                    agent, request.task, scope, copy if request.files.writable else None
                )
        finally:
            await copy.discard()
            remove(folder)
        value: Json = dump(Attempt, replace(made, diff=""))
        await mirror.deliver(blobs_written_by([value]), channel)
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
        workspace.context.bounds.repository = repository if files.repository else None
        return workspace, BlobMirror(workspace.context.blobs)

    def _scope(
        self,
        request: AttemptRequest,
        channel: JobChannel,
        mirror: BlobMirror,
        folder: Path,
        copy: PrivateCopy,
    ) -> Scope:
        ledger = RelayedLedger(channel, request.spent)
        run = build_run(
            self._home,
            replace(request.options, workspace=str(copy.root), actions={request.part: request.actions}),
            run_id=request.run,
            folder=folder,
            models=self._models,
            ledger=ledger,
            callbacks=RunCallbacks(lambda event: channel.send({"event": event.kind, "data": event.data})),
            attempt_slots=1,
            secrets=self._secrets,
            decisions=RelayedDecisions(request, folder),
        )
        step = Step(RelayedJournal(request, channel, mirror, ledger, folder), request.key)
        return Scope(run, step, copy, request.part, request.payers)
