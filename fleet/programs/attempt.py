"""One attempt of a program agent: run the program once in the private copy, and journal what came of it."""

import asyncio
import importlib
import itertools
import json
import time
from dataclasses import replace
from functools import partial

from fleet.loop.conventions import Conventions, paths_in
from fleet.loop.scope import Scope
from fleet.loop.specialist import read_output
from fleet.programs.launch import Launch, ProgramFailed, RunningProgram, prepare_launch, start_program
from fleet.programs.leaks import Stamps, file_stamps, undo_leaks
from fleet.programs.permissions import Permissions
from fleet.programs.text import run_text
from fleet.programs.transcript import UNKNOWN_USAGE, Transcript
from fleet.prompts import excerpt, render
from fleet.store import keys, kinds
from fleet.store.records import ModelCallRecord, ProgramRun, RefusedHosts
from fleet.store.secrets import Secrets
from fleet.store.serialization import dump
from fleet.types.agent import Agent
from fleet.types.errors import FleetError, InvalidReply, Reason, Stop
from fleet.types.messages import Reply, Usage
from fleet.types.outcomes import Halt, Result, Wait
from fleet.types.program import PROGRAM, Program
from fleet.types.run_request import merge_budgets
from fleet.types.text import listed, tail
from fleet.types.work import Dropped, Evidence, Task
from fleet.workspace import PrivateCopy

# The characters that a prompt is sized for. A program's own window is not known.
PROMPT_ROOM = 200_000
_LONGEST_CAUSE = 400


async def run_program(agent: Agent, program: Program, task: Task, scope: Scope, overview: str) -> Result:
    """Return the result of the program's run, with the private copy holding its patch and nothing else."""
    copy, scope = scope.workspace, scope / keys.PROGRAM
    assert isinstance(copy, PrivateCopy)
    at_first = await copy.changes()
    try:
        work = _Attempt(agent, program, copy, scope)
        ran = await scope.step.once(kinds.PROGRAM, lambda: work.run(task, overview))
    except Wait as wait:
        await copy.restore(at_first)
        return Result(approvals=wait.approvals)
    # What it left beside its patch goes, so that checks see the same files in a resume or a replay.
    await copy.restore(ran.patch)
    evidence = Evidence(denied=(PROGRAM,) * ran.denied, dropped=ran.dropped, programs=(program.name,))
    if ran.halt or (ran.patch and not ran.output and not agent.output_schema):
        return Result(ran.output, evidence, ran.halt)
    try:
        return Result(read_output(ran.output, agent.output_schema), evidence)
    except InvalidReply as error:
        return Result(ran.output, evidence, Halt(Reason.FAILED_GRADING, str(error)))


class _Attempt:
    def __init__(self, agent: Agent, program: Program, copy: PrivateCopy, scope: Scope) -> None:
        self._agent, self._program, self._copy, self._scope = agent, program, copy, scope
        self._permissions = Permissions(agent, program, scope)
        self._transcript = Transcript(scope.run.secrets, scope.emit)
        self._running: RunningProgram | None = None

    async def run(self, task: Task, overview: str) -> ProgramRun:
        """Run the program. Raises `Wait` if it waits for a person, and `Stop` if it may not start."""
        agent, scope = self._agent, self._scope
        if scope.run.request.attachments:
            raise Stop(
                Reason.DECLINED, f"{agent.name} is a program, and cannot be shown the attached images."
            )
        await self._permissions.settle_earlier()
        scope.run.ledger.require_room(scope.payers)
        try:
            launch = await asyncio.to_thread(prepare_launch, agent, self._program, scope.run.home)
        except FleetError as error:
            raise Stop(Reason.AGENT_ERROR, str(error)) from None
        stamps = await self._copy.exclusively(lambda: file_stamps(self._copy))
        # Journaled first, so that a run which is killed still counts a call of unknown cost.
        starts = (scope / keys.call_start(number) for number in itertools.count(1))
        start, began = next(each for each in starts if not each.step.done), time.monotonic()
        await start.step.record(kinds.MODEL, self._call(UNKNOWN_USAGE))
        try:
            failure = await self._work(launch, self._prompt(task, overview))
        except Wait:
            await self._account(start, time.monotonic() - began)
            raise
        await self._account(start, time.monotonic() - began)
        return await self._outcome(launch, failure, stamps)

    def _prompt(self, task: Task, overview: str) -> str:
        agent, scope = self._agent, self._scope
        conventions = Conventions(agent, scope, PROMPT_ROOM).prompt(paths_in(task))
        earlier = (each for each in scope.step.parent.parent.values(kinds.REFUSED) if each.part == scope.part)
        prompt = render(
            "program",
            instructions=agent.instructions,
            program=self._program,
            refused=list(dict.fromkeys(host for each in earlier for host in each.hosts)),
            task=task,
            schema=agent.output_schema and json.dumps(agent.output_schema),
            briefing=f"{overview}\n\n{conventions}".strip(),
            room=PROMPT_ROOM,
        )
        return self._transcript.shown(prompt)

    async def _work(self, launch: Launch, prompt: str) -> Halt | None:
        """Run the program to its end. Return why it failed, if it did, in words that follow its name."""
        minutes, emit = self._agent.limits.minutes, partial(self._scope.emit, agent=self._agent.name)
        if self._program.protocol == "acp":
            # The SDK takes a second or two to import, which should hold up no other part.
            await asyncio.to_thread(importlib.import_module, "fleet.programs.acp_client")
        try:
            async with (
                start_program(launch, self._copy, self._program.hosts or False) as running,
                asyncio.timeout(minutes and minutes * 60) as limit,
            ):
                self._running = running
                self._transcript = transcript = Transcript(self._secrets(), emit)
                if self._program.protocol == "text":
                    await run_text(running, prompt, transcript)
                else:
                    from fleet.programs.acp_client import run_acp

                    permit = partial(self._permissions.permit, shown=transcript.shown, limit=limit)
                    await run_acp(running, prompt, transcript, permit)
        except TimeoutError:
            return Halt(Reason.LIMIT, f"gave no answer within its limit of {minutes:g} minutes")
        except ProgramFailed as error:
            return Halt(Reason.AGENT_ERROR, str(error))
        except Stop as stop:
            return Halt(stop.reason, stop.detail)
        return None

    def _secrets(self) -> Secrets:
        return self._scope.run.secrets.with_keys(self._running.keys if self._running else ())

    def _call(self, usage: Usage) -> ModelCallRecord:
        scope, model = self._scope, f"{PROGRAM}:{self._program.name}"
        return ModelCallRecord(scope.part, self._agent.name, model, Reply(usage=usage), scope.payers)

    async def _account(self, start: Scope, seconds: float) -> None:
        """Journal what the program used, and the hosts that it was refused."""
        run, usage = start.run, self._transcript.usage
        run.ledger.charge(call := self._call(usage), seconds)
        await start.step.record(kinds.MODEL, call, seconds)
        start.emit("model", agent=call.agent, usage=dump(Usage, usage))
        budgets = [merge_budgets(run.home.budget, run.request.budget)]
        budgets += [run.home.agents[name].budget for name in start.payers]
        if any(
            (each.usd and usage.usd is None) or (each.tokens and usage.tokens_unknown) for each in budgets
        ):
            start.emit("notice", text=f"{call.agent} did not report what it spent, so no budget counts that.")
        if hosts := self._refused_hosts():
            await (start / keys.REFUSED).step.record(kinds.REFUSED, RefusedHosts(start.part, hosts))

    def _refused_hosts(self) -> tuple[str, ...]:
        return self._secrets().redact_json(self._running.refused_hosts()) if self._running else ()

    async def _outcome(self, launch: Launch, failure: Halt | None, stamps: Stamps) -> ProgramRun:
        copy, secrets, transcript = self._copy, self._secrets(), self._transcript
        granted = Secrets(self._running.keys if self._running else ())
        halt = failure and replace(failure, detail=self._explained(failure.detail, launch))
        leaks = await copy.exclusively(lambda: undo_leaks(copy, stamps, granted))
        if leaks and not halt:
            names = listed(name for each in leaks.values() for name in each)
            detail = (
                f"It wrote a key that it was granted ({names}) into {listed(map(secrets.redact, leaks))}."
            )
            halt = Halt(Reason.FAILED_GRADING, f"{detail} No file may hold that.")
        try:
            patch = await copy.changes()
        except Stop as stop:
            patch, halt = (), halt or Halt(stop.reason, stop.detail)
        undone = (
            Dropped(transcript.shown(path), f"it holds the key {listed(leaks[path])}") for path in leaks
        )
        said = ProgramRun(
            self._agent.name,
            transcript.answer.strip(),
            halt and replace(halt, detail=transcript.shown(halt.detail)),
            dropped=(*copy.dropped, *undone),
            claims=transcript.claims,
            denied=self._permissions.denied,
        )
        return replace(secrets.redact_json(said), patch=patch)

    def _explained(self, cause: str, launch: Launch) -> str:
        """Return the cause of a failure, with all else that may account for it."""
        redact = self._secrets().redact
        facts = [f"{self._program.name} {excerpt(redact(cause), _LONGEST_CAUSE).rstrip('.')}."]
        if hosts := self._refused_hosts():
            facts.append(f"Its policy refused {listed(hosts)}.")
        if stderr := self._running and tail(redact(self._running.stderr), _LONGEST_CAUSE):
            facts.append(f"Its stderr ends: {stderr}")
        if launch.lacking:
            facts.append(f"(Of what it is granted, {listed(launch.lacking)}.)")
        return " ".join(facts)
