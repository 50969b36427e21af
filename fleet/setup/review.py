"""What a person is shown of someone else's agent, before it is added or updated."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from fleet.config import LoadResult
from fleet.config.adapter import read_adapter
from fleet.config.schedules import read_schedules
from fleet.evals.scorecard.capabilities import capabilities, wider_capabilities
from fleet.parsing.source import SourceFile
from fleet.runtime.audit import Audit, audit_home
from fleet.runtime.audit_capabilities import capabilities_of
from fleet.types.addresses import host_of
from fleet.types.errors import FleetError
from fleet.workspace.sandbox.backends import NoSandbox, sandbox_name


@dataclass(frozen=True, slots=True)
class Review:
    """An agent's audit, the cautions that an audit has no place for, and what got wider in an update."""

    audit: Audit
    cautions: tuple[str, ...]
    wider: tuple[str, ...] = ()


def review(name: str, before: LoadResult, after: LoadResult, files: Iterable[str]) -> Review:
    """Review an agent as it would be in the home `after`. `files` are those that would be written."""
    home = replace(after.home, agents=after.written)
    if name not in home.agents or (
        home.grader not in home.agents and any(map(home.needs_grader, home.team(name)))
    ):
        raise FleetError(
            f"{name} cannot be audited, since it or the grader does not load. Run `fleet check`."
        )
    try:
        sandbox = sandbox_name(home.sandbox)
    except NoSandbox:
        sandbox = None
    cautions = list(_beyond_the_audit(name, after))
    for schedule in read_schedules(home.path, [name]).valid:
        approves = f", and approves {', '.join(schedule.approve)} in advance" if schedule.approve else ""
        cautions.append(
            f"It starts by itself at {schedule.timing} while schedules are ticking{approves}. "
            f"The goal of {schedule.name}: {schedule.goal}"
        )
    if code := [
        path for path in files if path.lower().endswith(".py") and not path.startswith("evals/fixtures/")
    ]:
        cautions.append(f"Python that can run with your rights, outside the sandbox: {', '.join(code)}")
    wider: tuple[str, ...] = ()
    if name in before.written:
        old = capabilities(before.written[name], replace(before.home, agents=before.written))
        wider = wider_capabilities(old, capabilities(home.agents[name], home))
        known = set(_beyond_the_policy(name, before))
        wider += tuple(f"{each} (new)" for each in _beyond_the_policy(name, after) if each not in known)
    return Review(audit_home(home, [name], sandbox), tuple(cautions), wider)


def _beyond_the_audit(name: str, loaded: LoadResult) -> Iterator[str]:
    agent, folder = loaded.written[name], loaded.folders[name]
    ours = [spec for named in loaded.home.models.values() for spec in named.chain]
    for spec in (spec for named in agent.models for spec in named.chain if spec not in ours):
        host = f" at {host_of(spec.base_url)}" if spec.base_url else ""
        key = spec.api_key_env or (spec.provider not in (None, "local") and f"key for {spec.provider}")
        yield f"It names its own model, {spec}{host}" + (f", and sends it your {key}" if key else "")
    for server in agent.servers:
        if variables := [each for each in (*server.env, server.token_env) if each]:
            yield f"The server {server.name} is given your {', '.join(variables)}"
    if (program := agent.program) and (given := ", ".join((*program.env, *program.read))):
        yield f"Its program is given your {given}, and reaches {', '.join(program.hosts) or 'no host'}"
    if adapter := read_adapter(SourceFile(folder, loaded.home.path, folder, [])):
        yield f"`scorecard` would run this outside the sandbox: {adapter.command}"


def _beyond_the_policy(name: str, loaded: LoadResult) -> Iterator[str]:
    """Yield what an agent can cause that the capabilities of a scorecard leave out."""
    yield from _beyond_the_audit(name, loaded)
    for each in capabilities_of(loaded.written[name], replace(loaded.home, agents=loaded.written)):
        if each.kind in ("command", "function") and not each.name.startswith("node: "):
            yield f"check {each.name}"
