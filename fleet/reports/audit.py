"""Rendering an audit as a text tree, as JSON or as a Mermaid chart."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass

from fleet.reports.text import count, mermaid_label
from fleet.runtime.audit import AgentAudit, Audit, AuditFinding, ModelEndpoint
from fleet.runtime.audit_capabilities import WHOLE_WORKSPACE, Capability, Risk
from fleet.types.addresses import ANY_PUBLIC_HOST
from fleet.types.messages import Json
from fleet.types.project import Project
from fleet.types.schedule import Schedule

_ALL_RISKS = "can read private files, take in untrusted text and send data out"
_RISK_LABELS: dict[Risk, str] = {
    "private": "reads private files",
    "untrusted": "takes in untrusted text",
    "outbound": "sends data out",
}


@dataclass(frozen=True, slots=True)
class _TreeNode:
    text: str
    below: Sequence["_TreeNode"] = ()


def as_tree(audit: Audit) -> str:
    shown: set[str] = set()
    sandbox = f"Sandbox: {audit.sandbox or 'none works on this machine, so no command will run'}"
    blocks = ["\n".join([sandbox, *_project(audit.project)])]
    for name in audit.agents:
        if name not in shown:
            blocks.append("\n".join(_draw(_agent_tree(audit, name, "", shown))))
    blocks += ["\n".join(_explain(finding)) for finding in audit.findings]
    totals = count(audit.warnings, "warning"), count(len(audit.findings) - audit.warnings, "note")
    return "\n\n".join([*blocks, f"Audited {count(len(audit.agents), 'agent')}: {', '.join(totals)}."])


def as_json(audit: Audit) -> Json:
    return {
        "version": 1,
        "ok": not audit.warnings,
        "sandbox": audit.sandbox,
        "project": {"test": audit.project.test, "read": audit.project.read, "env": list(audit.project.env)},
        "agents": [asdict(audited) for audited in audit.agents.values()],
        "findings": [
            {
                "agent": finding.agent,
                "level": finding.level,
                **{
                    risk: [{"agent": capability.agent, "name": capability.name} for capability in powers]
                    for risk, powers in finding.risks.items()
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
    for name, audited in audit.agents.items():
        title = f"{name} (warning)" if name in warned else name
        lines.append(
            f"{ids[name]}[{mermaid_label(title, *_models(audited))}]{':::warning' * (name in warned)}"
        )
        for number, capability in enumerate(audited.own):
            label = mermaid_label(_title(capability), *_facts(capability))
            lines.append(f"{ids[name]} --- {ids[name]}p{number}([{label}])")
        for number, schedule in enumerate(audited.schedules):
            lines.append(f"{ids[name]}s{number}[/{mermaid_label(*_schedule(schedule))}/] --> {ids[name]}")
        lines += [f"{ids[name]} --> {ids[other]}" for other in audited.subagents]
        if audited.fallback:
            lines.append(f"{ids[name]} -. fallback .-> {ids[audited.fallback]}")
    return "flowchart LR\n" + textwrap.indent("\n".join(lines), "  ")


def _agent_tree(audit: Audit, name: str, role: str, shown: set[str]) -> _TreeNode:
    if name in shown:
        return _TreeNode(f"{role}{name} (shown above)")
    shown.add(name)
    audited = audit.agents[name]
    below = [_TreeNode(text) for text in _models(audited)]
    below += [_TreeNode(_with_facts(_title(capability), _facts(capability))) for capability in audited.own]
    below += [_TreeNode(" · ".join(_schedule(schedule))) for schedule in audited.schedules]
    if audited.conventions:
        below.append(
            _TreeNode(f"is given the AGENTS.md or CLAUDE.md files for {_describe_paths(audited.conventions)}")
        )
    if len(audited.team) > 1:
        below.append(_TreeNode("with all that it reaches", [_TreeNode(fact) for fact in _totals(audited)]))
    below += [_agent_tree(audit, other, "subagent ", shown) for other in audited.subagents]
    if audited.fallback:
        below.append(_agent_tree(audit, audited.fallback, "fallback ", shown))
    return _TreeNode(role + name, below)


def _draw(branch: _TreeNode, first: str = "", rest: str = "") -> Iterator[str]:
    # A command may have several lines, and none of them may pass for a branch.
    yield first + " ".join(branch.text.replace("\n", "\\n").split())
    for number, each in enumerate(branch.below, 1):
        fork, stem = ("└─ ", "   ") if number == len(branch.below) else ("├─ ", "│  ")
        yield from _draw(each, rest + fork, rest + stem)


def _models(audited: AgentAudit) -> Iterator[str]:
    def of(agent: str) -> str:
        return ", ".join(dict.fromkeys(_model(each) for each in audited.models if each.agent == agent))

    if own := of(audited.name):
        yield f"model {own}"
    if audited.graded_by:
        yield f"graded by {audited.graded_by}, on {of(audited.graded_by)}"


def _model(endpoint: ModelEndpoint) -> str:
    return f"{endpoint.model} ({f'at {endpoint.host}' if endpoint.host else 'embedded'})"


def _title(capability: Capability) -> str:
    if capability.kind == "program":
        return capability.name
    if capability.kind == "remote":
        return f"stands in for {capability.name}"
    return (
        f"tool {capability.name} ({capability.effect})"
        if capability.kind == "tool"
        else f"check {capability.name}"
    )


def _with_facts(title: str, facts: Iterable[str]) -> str:
    return " · ".join((title, *facts))


def _schedule(schedule: Schedule) -> Iterator[str]:
    yield f"schedule {schedule.name.partition('/')[2]}"
    yield schedule.timing
    if schedule.workspace != ".":
        yield f"works on {schedule.workspace}"
    if schedule.branch:
        yield f"commits to {schedule.branch}"
    else:
        yield "changes your files" if schedule.apply else "leaves changes as a patch"
    if schedule.approve:
        yield f"approves {', '.join(schedule.approve)}"


def _project(project: Project) -> Iterator[str]:
    if project.test:
        yield f"Test command: {project.test}"
    if project.read:
        yield f"Every command can also read: {', '.join(project.read)}"
    if project.env:
        yield f"Every command gets the variables: {', '.join(project.env)}"


def _facts(capability: Capability) -> Iterator[str]:
    if capability.server:
        yield f"from the MCP server {capability.server}"
    yield from _bounds([capability])
    if capability.env:
        yield f"is given {', '.join(capability.env)}"
    if capability.home_files:
        yield f"gets copies of {', '.join(capability.home_files)}"
    if capability.approved_by:
        yield f"waits for approval, except under the schedule {' or '.join(capability.approved_by)}"
    elif capability.approval:
        yield "waits for approval"
    if capability.unconfined:
        yield f"own code in {capability.file}, not sandboxed" if capability.file else "not sandboxed"


def _totals(audited: AgentAudit) -> Iterator[str]:
    yield from _bounds(audited.powers)
    if waiting := [capability for capability in audited.powers if capability.approval]:
        yield f"waits for approval: {_by_agent(waiting)}"
    if approved := [capability for capability in audited.powers if capability.approved_by]:
        yield f"approved in advance by a schedule: {_by_agent(approved)}"
    if unconfined := [capability for capability in audited.powers if capability.unconfined]:
        yield f"not sandboxed: {_by_agent(unconfined)}"
    if audited.models:
        yield f"data goes to {_join_unique(map(_model, audited.models))}"


def _bounds(powers: Sequence[Capability]) -> Iterator[str]:
    reads = [path for capability in powers for path in capability.reads]
    writes = [path for capability in powers for path in capability.writes]
    for verb, paths in ("reads", reads), ("writes", writes):
        if paths:
            yield f"{verb} {_describe_paths(paths)}"
    if any(capability.network and not capability.hosts for capability in powers):
        yield "reaches the whole network"
    elif hosts := [host for capability in powers for host in capability.hosts]:
        names = ("any public host" if host == ANY_PUBLIC_HOST else host for host in hosts)
        yield f"reaches {_join_unique(names)}"


def _describe_paths(globs: Sequence[str]) -> str:
    return "the workspace" if WHOLE_WORKSPACE[0] in globs else _join_unique(globs)


def _explain(finding: AuditFinding) -> Iterator[str]:
    holders = {capability.agent for powers in finding.risks.values() for capability in powers}
    how = "" if holders == {finding.agent} else ", by passing one subagent's output to another"
    yield f"{finding.level}: {finding.agent} {_ALL_RISKS}{how}."
    for risk, powers in finding.risks.items():
        yield f"  {_RISK_LABELS[risk]}: {_by_agent(powers)}"
    if finding.level == "note":
        yield "  Each way out goes only to fixed hosts, or waits for approval."
        return
    yield "  To break it, take away every tool of one line above, or guard each way out:"
    yield from (f"    {remedy}" for remedy in _remedies(finding))


def _remedies(finding: AuditFinding) -> list[str]:
    unguarded = (capability for capability in finding.risks["outbound"] if not capability.guarded)
    return list(dict.fromkeys(map(_remedy, unguarded)))


def _remedy(capability: Capability) -> str:
    if capability.approved_by:
        return f"{', '.join(capability.approved_by)}: remove {capability.name} from `approve`"
    give = f"{capability.agent}: give {capability.name}"
    if capability.server:
        return f"{give} `mode: ask`, or remove its `effect: read`"
    if capability.file:
        return f'{give} `mode: ask`, or effect="external" in {capability.file}'
    if capability.unconfined:
        return "fleet.yaml: remove `sandbox: none`"
    if capability.kind == "program":
        return f"{capability.agent}: give its program `hosts` with no wildcard"
    setting = "`network`" if capability.effect == "write" else "`hosts`"
    bound = f"{setting} with no wildcard" if capability.hosts else "`network: false` or a list of hosts"
    return f"{give} {bound}, or `mode: ask`"


def _by_agent(powers: Sequence[Capability]) -> str:
    names: dict[str, list[str]] = {}
    for capability in powers:
        names.setdefault(capability.agent, []).append(capability.name.partition(":")[0])
    return ", ".join(f"{agent} ({_join_unique(held)})" for agent, held in names.items())


def _join_unique(words: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(words))
