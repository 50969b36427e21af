"""The worker's side of an attempt: the usual gate, with a journal whose steps go to the job's history."""

import asyncio
import contextlib
import secrets
from dataclasses import replace
from pathlib import Path
from typing import Any

from temporalio import activity

from fleet.checks import suite_commands
from fleet.distributed.messages import (
    AttemptRequest,
    AttemptResult,
    FinishedStep,
    account_for,
    blobs_written_by,
)
from fleet.distributed.mirror import BlobMirror
from fleet.distributed.reporter import Reporter
from fleet.distributed.shares import ShareLedger
from fleet.distributed.worker_workspace import WorkerWorkspace
from fleet.gate.attempt import produce_and_judge
from fleet.loop.scope import ModelSource, Scope
from fleet.loop.tool_output import full_output_path
from fleet.runtime.assembly import RunCallbacks, build_run
from fleet.store import kinds
from fleet.store.approvals import Decision, DecisionStore
from fleet.store.journal import Entry, Journal
from fleet.store.secrets import Secrets
from fleet.store.serialization import dump, load
from fleet.store.steps import Step
from fleet.types.agent import Agent
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.messages import Json
from fleet.workspace.tree import remove

SETUP_HINT = "\nTo install the project's packages on a worker, start it with --setup COMMAND."


class WorkerAttempts:
    """Makes the attempts of one starting command, in folders under `scratch`."""

    def __init__(self, home: HomeConfig, models: ModelSource, scratch: Path, setup: str | None) -> None:
        self._home, self._models, self._scratch, self._setup = home, models, scratch.resolve(), setup
        self._secrets = Secrets.of(home)
        self._workspace: WorkerWorkspace | None = None

    async def make(self, agent: Agent, message: Json, reporter: Reporter) -> Json:
        request, folder = load(AttemptRequest, message), self._scratch / secrets.token_hex(8)
        earlier = load(list[FinishedStep], reporter.earlier)
        workspace = self._workspace = self._workspace or WorkerWorkspace(
            self._home, self._scratch, request.files, reporter.store, self._setup
        )
        await workspace.mirror.receive([*request.packs, *(pack for step in earlier for pack in step.packs)])
        copy = await workspace.copy(request.files, folder.name, request.task.kept)
        queued = activity.info().started_time - activity.info().scheduled_time
        ledger = ShareLedger(request.shares, request.active_seconds + queued.total_seconds())
        run = build_run(
            self._home,
            replace(request.options, workspace=str(copy.root), actions={request.part: request.actions}),
            run_id=request.run,
            folder=folder,
            models=self._models,
            ledger=ledger,
            callbacks=RunCallbacks(reporter.watch),
            attempt_slots=1,
            secrets=self._secrets,
            decisions=SentDecisions(request, folder),
        )
        entries = [*request.entries, *(step.entry for step in earlier)]
        journal = ReportedJournal(entries, reporter, workspace.mirror, folder)
        scope = Scope(run, Step(journal, request.key), copy, request.part, request.payers)
        for step in earlier:
            account_for(step.entry, scope)
        sending = asyncio.create_task(reporter.send_events())
        try:
            async with contextlib.aclosing(run.servers):
                writable = copy if request.files.writable else None
                made = await produce_and_judge(agent, request.task, scope, writable)
        except FleetError as error:
            hint = SETUP_HINT if suite_commands(agent.checks) and not reporter.has_begun else ""
            raise FleetError(f"{error}{hint}") from None
        finally:
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)
            await copy.discard()
            remove(folder)
        packs = await workspace.mirror.send({change.after.blob for change in made.patch if change.after})
        result: Json = dump(AttemptResult, AttemptResult(replace(made, diff=""), packs, ledger.needed))
        return result


class ReportedJournal(Journal):
    """A journal in which a step is finished once Temporal has it, with the files that it wrote."""

    def __init__(self, entries: list[Entry], reporter: Reporter, mirror: BlobMirror, folder: Path) -> None:
        super().__init__(None, entries)
        self._reporter, self._mirror, self._folder = reporter, mirror, folder

    async def add(self, key: str, kind: str, value: Any, seconds: float = 0.0) -> None:
        # The starting command journals a pass itself, when it has checked the patch.
        if kind != kinds.PASSED.name:
            packs, path = (
                await self._mirror.send(blobs_written_by([value])),
                full_output_path(self._folder, key),
            )
            output = path.read_bytes().decode() if path.is_file() else ""
            step = FinishedStep(Entry(key, kind, value, seconds=seconds), packs, output)
            await self._reporter.step(key, dump(FinishedStep, step))
        # These come just before a call to the outside, which a worker that was given up must not make.
        if kind in (kinds.ACTION.name, kinds.REMOTE_KEY.name):
            await self._reporter.require_held()
        await super().add(key, kind, value, seconds)


class SentDecisions(DecisionStore):
    """The decisions made before the attempt was handed over. After a later one it is handed over again."""

    def __init__(self, request: AttemptRequest, folder: Path) -> None:
        super().__init__(folder, request.options.approve)
        self._made = request.decisions

    def on(self, approval_id: str) -> Decision | None:
        return self._made.get(approval_id)
