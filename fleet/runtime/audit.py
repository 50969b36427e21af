"""The audit: what each agent can do, with its subagents, and where private data could leak."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from fleet.config.schedules import read_schedules
from fleet.loop.conventions import convention_paths
from fleet.runtime.audit_capabilities import ALL_RISKS, Capability, Risk, capabilities_of
from fleet.types.addresses import host_of
from fleet.types.agent import Agent
from fleet.types.clouds import CLOUD_DOMAINS, cloud_of
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.messages import ModelSpec
from fleet.types.project import Project
from fleet.types.providers import PROVIDERS
from fleet.types.schedule import Schedule


@dataclass(frozen=True, slots=True)
class ModelEndpoint:
    """A model that is sent an agent's data. `host` is None for the embedded one."""

    agent: str
    model: str
    host: str | None


@dataclass(frozen=True, slots=True)
class AgentAudit:
    """What one agent can do, by itself and through the agents that it calls.

    `team` is the agent and every agent that it can reach. `powers` (the capabilities) and `models` are the
    whole team's. `conventions` holds the globs of the files whose `AGENTS.md` it is given. The field names
    are those of `fleet audit --json`.
    """

    name: str
    subagents: tuple[str, ...]
    fallback: str | None
    graded_by: str | None
    team: tuple[str, ...]
    powers: tuple[Capability, ...]
    models: tuple[ModelEndpoint, ...]
    conventions: tuple[str, ...]
    schedules: tuple[Schedule, ...] = ()

    @property
    def own(self) -> tuple[Capability, ...]:
        return tuple(capability for capability in self.powers if capability.agent == self.name)


@dataclass(frozen=True, slots=True)
class AuditFinding:
    """An agent that has all three risks, and so could be made to leak private data.

    It is a note, not a warning, when every outbound capability is guarded.
    """

    agent: str
    level: Literal["warning", "note"]
    risks: Mapping[Risk, tuple[Capability, ...]]


@dataclass(frozen=True, slots=True)
class Audit:
    """The result of an audit. `sandbox` is None if this machine has none, and so runs no command."""

    sandbox: str | None
    agents: Mapping[str, AgentAudit]
    findings: tuple[AuditFinding, ...]
    project: Project

    @property
    def warnings(self) -> int:
        return sum(finding.level == "warning" for finding in self.findings)


def audit_home(home: HomeConfig, names: Sequence[str], sandbox: str | None) -> Audit:
    """Audit these agents and all that they can reach. With no names, audit every agent, the root first."""
    names = names or sorted(home.agents, key=lambda name: name != home.root)
    members = {member.name: member for name in names for member in home.team(name)}
    schedules = read_schedules(home.path, home.agents)
    powers = {
        name: tuple(_with_approvals(each, schedules.valid, home) for each in capabilities_of(member, home))
        for name, member in members.items()
    }
    agents = {
        name: replace(_audit_agent(member, home, powers), schedules=tuple(schedules.of(name)))
        for name, member in members.items()
    }
    found = {name: finding for name, audited in agents.items() if (finding := _finding(audited))}
    # A parent that adds nothing to a subagent's finding would only repeat it.
    findings = [
        finding
        for name, finding in found.items()
        if not any(other in found and _same_risks(finding, found[other]) for other in members[name].reaches)
    ]
    return Audit(
        sandbox, agents, tuple(sorted(findings, key=lambda finding: finding.level != "warning")), home.project
    )


def _with_approvals(capability: Capability, schedules: Sequence[Schedule], home: HomeConfig) -> Capability:
    """Add the schedules that approve a tool in advance: those of its agent, and of any agent above it."""
    approving = (each for each in schedules if capability.approval and capability.name in each.approve)
    reaching = (each for each in approving if any(m.name == capability.agent for m in home.team(each.agent)))
    return replace(capability, approved_by=tuple(each.name for each in reaching))


def _audit_agent(agent: Agent, home: HomeConfig, powers: Mapping[str, tuple[Capability, ...]]) -> AgentAudit:
    team = home.team(agent.name)
    graders = [home.agents[home.grader]] if any(home.needs_grader(member) for member in team) else []
    return AgentAudit(
        agent.name,
        agent.subagents,
        agent.fallback,
        home.grader if home.needs_grader(agent) else None,
        tuple(member.name for member in team),
        tuple(capability for member in team for capability in powers[member.name]),
        tuple(dict.fromkeys(endpoint for each in (*team, *graders) for endpoint in _endpoints(each, home))),
        convention_paths(agent, home),
    )


def _endpoints(agent: Agent, home: HomeConfig) -> Iterator[ModelEndpoint]:
    for model in (each for named in agent.models for each in named.chain):
        yield ModelEndpoint(agent.name, str(model), _host(model, home))


def _host(model: ModelSpec, home: HomeConfig) -> str | None:
    url = model.base_url or (model.provider and PROVIDERS[model.provider].base_url)
    with contextlib.suppress(FleetError):
        url = cloud.url if (cloud := cloud_of(model, home.env)) else url
    return host_of(url) if url else CLOUD_DOMAINS.get(model.provider or "")


def _finding(audited: AgentAudit) -> AuditFinding | None:
    """Return an agent's finding, if any. An orchestrator passes outputs on, so its team's risks add up."""
    risks = {
        risk: tuple(capability for capability in audited.powers if risk in capability.legs)
        for risk in ALL_RISKS
    }
    if not all(risks.values()):
        return None
    if unguarded := tuple(capability for capability in risks["outbound"] if not capability.guarded):
        return AuditFinding(audited.name, "warning", {**risks, "outbound": unguarded})
    return AuditFinding(audited.name, "note", risks)


def _same_risks(one: AuditFinding, other: AuditFinding) -> bool:
    return all(set(one.risks[risk]) == set(other.risks[risk]) for risk in ALL_RISKS)
