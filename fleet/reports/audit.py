"""An audit as a tree, as JSON and as a Mermaid chart."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass

from fleet.reports.text import count, mermaid_label
from fleet.runtime.audit import AgentAudit, Audit, AuditFinding, ModelEndpoint
from fleet.runtime.audit_capabilities import WHOLE_WORKSPACE, Capability, Risk
from fleet.tools.web.addresses import ANY_PUBLIC_HOST
from fleet.types.messages import Json
from fleet.types.project import Project

_ALL_LEGS = "can read private files, take in untrusted text and send data out"
_LEGS: dict[Risk, str] = {
    "private": "reads private files",
    "untrusted": "takes in untrusted text",
    "outbound": "sends data out",
}


@dataclass(frozen=True, slots=True)
class _Branch:
    text: str
    below: Sequence["_Branch"] = ()


def as_tree(audit: Audit) -> str:
    shown: set[str] = set()
    sandbox = f"Sandbox: {audit.sandbox or 'none works on this machine, so no command will run'}"
    blocks = ["\n".join([sandbox, *_project(audit.project)])]
    for name in audit.agents:
        if name not in shown:
            blocks.append("\n".join(_draw(_branch(audit, name, "", shown))))
    blocks += ["\n".join(_explain(finding)) for finding in audit.findings]
    totals = count(audit.warnings, "warning"), count(len(audit.findings) - audit.warnings, "note")
    return "\n\n".join([*blocks, f"Audited {count(len(audit.agents), 'agent')}: {', '.join(totals)}."])


def as_json(audit: Audit) -> Json:
    return {
        "version": 1,
        "ok": not audit.warnings,
        "sandbox": audit.sandbox,
        "project": {"test": audit.project.test, "read": audit.project.read, "env": list(audit.project.env)},
        "agents": [asdict(reach) for reach in audit.agents.values()],
        "findings": [
            {
                "agent": finding.agent,
                "level": finding.level,
                **{
                    leg: [{"agent": power.agent, "name": power.name} for power in powers]
                    for leg, powers in finding.legs.items()
                },
                "remedies": _remedies(finding),
            }
            for finding in audit.findings
        ],
    }


def as_mermaid(audit: Audit) -> str:
    ids = {name: f"a{number}" for number, name in enumerate(audit.agents)}
    warned = {finding.agent for finding in audit.findings if finding.level == "warning"}
    lines = ["classDef warning stroke:#d00,stroke-width:3px"]
    for name, reach in audit.agents.items():
        title = f"{name} (warning)" if name in warned else name
        lines.append(f"{ids[name]}[{mermaid_label(title, *_models(reach))}]{':::warning' * (name in warned)}")
        for number, power in enumerate(reach.own):
            lines.append(
                f"{ids[name]} --- {ids[name]}p{number}([{mermaid_label(_title(power), *_facts(power))}])"
            )
        lines += [f"{ids[name]} --> {ids[other]}" for other in reach.subagents]
        if reach.fallback:
            lines.append(f"{ids[name]} -. fallback .-> {ids[reach.fallback]}")
    return "flowchart LR\n" + textwrap.indent("\n".join(lines), "  ")


def _branch(audit: Audit, name: str, role: str, shown: set[str]) -> _Branch:
    if name in shown:
        return _Branch(f"{role}{name} (shown above)")
    shown.add(name)
    reach = audit.agents[name]
    below = [_Branch(text) for text in _models(reach)]
    below += [_Branch(_with_facts(_title(power), _facts(power))) for power in reach.own]
    if reach.conventions:
        below.append(_Branch(f"is given the AGENTS.md or CLAUDE.md files for {_places(reach.conventions)}"))
    if len(reach.team) > 1:
        below.append(_Branch("with all that it reaches", [_Branch(fact) for fact in _totals(reach)]))
    below += [_branch(audit, other, "subagent ", shown) for other in reach.subagents]
    if reach.fallback:
        below.append(_branch(audit, reach.fallback, "fallback ", shown))
    return _Branch(role + name, below)


def _draw(branch: _Branch, first: str = "", rest: str = "") -> Iterator[str]:
    # A command may have several lines, and none of them may pass for a branch.
    yield first + " ".join(branch.text.replace("\n", "\\n").split())
    for number, each in enumerate(branch.below, 1):
        fork, stem = ("└─ ", "   ") if number == len(branch.below) else ("├─ ", "│  ")
        yield from _draw(each, rest + fork, rest + stem)


def _models(reach: AgentAudit) -> Iterator[str]:
    def of(agent: str) -> str:
        return ", ".join(dict.fromkeys(_model(each) for each in reach.models if each.agent == agent))

    if own := of(reach.name):
        yield f"model {own}"
    if reach.graded_by:
        yield f"graded by {reach.graded_by}, on {of(reach.graded_by)}"


def _model(recipient: ModelEndpoint) -> str:
    return f"{recipient.model} ({f'at {recipient.host}' if recipient.host else 'embedded'})"


def _title(power: Capability) -> str:
    if power.kind == "remote":
        return f"stands in for {power.name}"
    return f"tool {power.name} ({power.effect})" if power.kind == "tool" else f"check {power.name}"


def _with_facts(title: str, facts: Iterable[str]) -> str:
    return " · ".join((title, *facts))


def _project(project: Project) -> Iterator[str]:
    if project.test:
        yield f"Test command: {project.test}"
    if project.read:
        yield f"Every command can also read: {', '.join(project.read)}"
    if project.env:
        yield f"Every command gets the variables: {', '.join(project.env)}"


def _facts(power: Capability) -> Iterator[str]:
    if power.server:
        yield f"from the MCP server {power.server}"
    yield from _bounds([power])
    if power.approval:
        yield "waits for approval"
    if power.unconfined:
        yield f"own code in {power.file}, not sandboxed" if power.file else "not sandboxed"


def _totals(reach: AgentAudit) -> Iterator[str]:
    yield from _bounds(reach.powers)
    if waiting := [power for power in reach.powers if power.approval]:
        yield f"waits for approval: {_by_agent(waiting)}"
    if unconfined := [power for power in reach.powers if power.unconfined]:
        yield f"not sandboxed: {_by_agent(unconfined)}"
    yield f"data goes to {_listed(map(_model, reach.models))}"


def _bounds(powers: Sequence[Capability]) -> Iterator[str]:
    reads = [path for power in powers for path in power.reads]
    writes = [path for power in powers for path in power.writes]
    for verb, paths in ("reads", reads), ("writes", writes):
        if paths:
            yield f"{verb} {_places(paths)}"
    if any(power.network and not power.hosts for power in powers):
        yield "reaches the whole network"
    elif hosts := [host for power in powers for host in power.hosts]:
        yield f"reaches {_listed('any public host' if host == ANY_PUBLIC_HOST else host for host in hosts)}"


def _places(globs: Sequence[str]) -> str:
    return "the workspace" if WHOLE_WORKSPACE[0] in globs else _listed(globs)


def _explain(finding: AuditFinding) -> Iterator[str]:
    holders = {power.agent for powers in finding.legs.values() for power in powers}
    how = "" if holders == {finding.agent} else ", by passing one subagent's output to another"
    yield f"{finding.level}: {finding.agent} {_ALL_LEGS}{how}."
    for leg, powers in finding.legs.items():
        yield f"  {_LEGS[leg]}: {_by_agent(powers)}"
    if finding.level == "note":
        yield "  Each way out goes only to fixed hosts, or waits for approval."
        return
    yield "  To break it, take away every tool of one line above, or guard each way out:"
    yield from (f"    {remedy}" for remedy in _remedies(finding))


def _remedies(finding: AuditFinding) -> list[str]:
    unguarded = (power for power in finding.legs["outbound"] if not power.guarded)
    return list(dict.fromkeys(map(_remedy, unguarded)))


def _remedy(power: Capability) -> str:
    if power.server:
        return f"{power.agent}: give {power.name} `mode: ask`, or remove its `effect: read`"
    if power.file:
        return f'{power.agent}: give {power.name} `mode: ask`, or effect="external" in {power.file}'
    if power.unconfined:
        return "fleet.yaml: remove `sandbox: none`"
    bound = "`hosts` with no wildcard" if power.hosts else "`network: false`"
    return f"{power.agent}: give {power.name} {bound}, or `mode: ask`"


def _by_agent(powers: Sequence[Capability]) -> str:
    names: dict[str, list[str]] = {}
    for power in powers:
        names.setdefault(power.agent, []).append(power.name.partition(":")[0])
    return ", ".join(f"{agent} ({_listed(held)})" for agent, held in names.items())


def _listed(words: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(words))
