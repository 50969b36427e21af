"""The doctor's checks of a home, its sandbox and its models. No model is called unless that is asked for."""

import asyncio
import contextlib
import os
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from fleet.checks import command_checks
from fleet.config import LoadResult, find_home, read_home
from fleet.models import ModelPool
from fleet.models.address import address_of
from fleet.models.embedded.settings import EmbeddedSettings
from fleet.parsing.names import match, unknown
from fleet.programs.probe import probe_program
from fleet.runtime.doctor.agents import is_optional, missing_requirements
from fleet.runtime.doctor.monitoring import diagnose_monitoring
from fleet.runtime.doctor.probes import probe
from fleet.runtime.doctor.project import diagnose_project
from fleet.store.parked import ParkedList
from fleet.store.secrets import Secrets
from fleet.types.errors import FleetError, Stop
from fleet.types.home import HomeConfig
from fleet.types.messages import ModelSpec, Prompt, Request
from fleet.workspace.sandbox.backends import NoSandbox, sandbox_name, why_not_bubblewrap

CALL_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One result of the doctor. A `note` stops no run. A `miss` does, and its details say what to do."""

    area: Literal["home", "project", "model", "agent"]
    name: str
    status: Literal["ready", "note", "miss"]
    details: tuple[str, ...] = ()


def diagnose(
    home_path: Path | None,
    env: Mapping[str, str],
    model: str | None,
    *,
    call: bool,
    live: bool,
    workspace: Path,
    test: str | None,
    needed: Collection[str] = (),
) -> list[Diagnostic]:
    """Run every check. `call` makes one call to each model, and `live` probes what each can do.

    `live` also sends a test notification. The agents in `needed` must be set up, even if they are optional.
    """
    try:
        loaded = read_home(find_home(home_path, env, Path.cwd()), env, model)
    except FleetError as error:
        return [Diagnostic("home", "folders", "miss", (str(error),))]
    for name in needed:
        if not match(name, loaded.names):
            raise FleetError(unknown("agent", name, loaded.names))
    home = replace(loaded.home, agents=loaded.written)
    diagnostics = [_check_folders(loaded), _check_state(home), sandbox := _check_sandbox(home)]
    diagnostics += [Diagnostic("home", *each) for each in asyncio.run(diagnose_monitoring(home, live=live))]
    if sandbox.status != "miss":
        diagnostics += [
            Diagnostic("project", *each) for each in asyncio.run(diagnose_project(home, workspace, test))
        ]
    diagnostics += asyncio.run(_check_models(home, call, live))
    diagnostics += [_check_agent(name, loaded, bool(match(name, needed))) for name in loaded.folders]
    return Secrets.of(home).redact_json(diagnostics)


def _check_agent(name: str, loaded: LoadResult, needed: bool) -> Diagnostic:
    misses = tuple(dict.fromkeys(missing_requirements(name, loaded)))
    if misses and not needed and is_optional(name, loaded):
        advice = f"It is optional: the others run without it, and `fleet remove {name}` takes it out."
        return Diagnostic("agent", name, "note", (*misses, advice))
    if not misses and (agent := loaded.written.get(name)) and agent.program:
        try:
            found = asyncio.run(probe_program(agent, agent.program, loaded.home))
        except FleetError as error:
            return Diagnostic("agent", name, "miss", (str(error),))
        return Diagnostic("agent", name, "ready", (found,))
    return Diagnostic("agent", name, "miss" if misses else "ready", misses)


def _check_folders(loaded: LoadResult) -> Diagnostic:
    where = str(loaded.home.path)
    if loaded.errors:
        return Diagnostic(
            "home", "folders", "miss", (where, "No run can start. Mend what `fleet check` lists.")
        )
    if loaded.problems:
        return Diagnostic("home", "folders", "note", (where, "There are warnings: `fleet check` lists them."))
    return Diagnostic("home", "folders", "ready", (where,))


def _check_state(home: HomeConfig) -> Diagnostic:
    folders = (home.state / "runs", home.state, home.path)
    existing = [each for each in folders if os.path.lexists(each)]
    for folder in existing[:-1] or existing:
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            why = f"Cannot write in {folder}: {error.strerror}. Make it a writable folder with free space."
            return Diagnostic("home", "state", "miss", (why,))
    try:
        ParkedList(home.state).read()
    except FleetError as error:
        return Diagnostic("home", "state", "miss", (str(error),))
    return Diagnostic("home", "state", "ready", ("writable",))


def _check_sandbox(home: HomeConfig) -> Diagnostic:
    try:
        label = sandbox_name(home.sandbox)
    except NoSandbox as error:
        needed = any(agent.runs_commands or command_checks(agent.checks) for agent in home.agents.values())
        return Diagnostic("home", "sandbox", "miss" if needed else "note", (str(error),))
    details = tuple(filter(None, (label, why_not_bubblewrap(home.sandbox))))
    return Diagnostic("home", "sandbox", "ready" if label == "bubblewrap" else "note", details)


async def _check_models(home: HomeConfig, call: bool, live: bool) -> list[Diagnostic]:
    uses = [(agent, spec) for agent in home.agents.values() for named in agent.models for spec in named.chain]
    diagnostics: list[Diagnostic] = []
    for spec in {repr(spec): spec for _, spec in uses}.values():
        notices: list[str] = []
        async with contextlib.aclosing(ModelPool(home.env, 1, notices.append)) as models:
            found = await _check_model(spec, models, home.env, call, "tested below" if live else "not called")
            if not (live and found.status == "ready"):
                diagnostics.append(found)
                continue
            needs_tools = any(agent.grants for agent, used in uses if used == spec)
            diagnostics += await _probe_model(spec, models, found, needs_tools)
        if notices and spec.provider != "local":
            diagnostics.append(Diagnostic("model", f"{spec}, notices", "note", tuple(notices)))
    return diagnostics


async def _check_model(
    spec: ModelSpec, models: ModelPool, env: Mapping[str, str], call: bool, if_not_called: str
) -> Diagnostic:
    try:
        models.preflight(spec)
        if spec.provider == "local" and not EmbeddedSettings.of(spec).weights(env).exists():
            later = f"{EmbeddedSettings.of(spec).source} is not downloaded yet. The first run fetches it."
            return Diagnostic("model", str(spec), "note", (later,))
        facts = [*_set_up_facts(spec, env), await _test_call(spec, models) if call else if_not_called]
    except (FleetError, Stop) as error:
        return Diagnostic("model", str(spec), "miss", (str(error),))
    return Diagnostic("model", str(spec), "ready", (", ".join(facts),))


async def _probe_model(
    spec: ModelSpec, models: ModelPool, set_up: Diagnostic, needs_tools: bool
) -> list[Diagnostic]:
    try:
        probes = await probe(replace(spec, retries=1), models, needs_tools=needs_tools)
    except (FleetError, Stop) as error:
        return [Diagnostic("model", str(spec), "miss", (str(error),))]
    return [
        set_up,
        *(Diagnostic("model", f"{spec}, {each.name}", each.status, (each.detail,)) for each in probes),
    ]


def _set_up_facts(spec: ModelSpec, env: Mapping[str, str]) -> Iterator[str]:
    if spec.provider == "local":
        yield f"{EmbeddedSettings.of(spec).source} is on disk"
    else:
        address = address_of(spec, env)
        keyless = "the cloud's own credentials are used" if address.cloud else "no key is sent"
        yield f"{address.key_variable} is set" if address.key_variable else keyless


async def _test_call(spec: ModelSpec, models: ModelPool) -> str:
    started = time.monotonic()
    model = models.get(replace(spec, retries=0, timeout=spec.timeout or CALL_SECONDS))
    await model.complete(Request("Reply with one word.", (Prompt("Say: ready"),)))
    return f"answered in {time.monotonic() - started:.1f} s"
