"""Noticing that agents were edited while a run was stopped, and restarting what they had begun."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from fleet.parsing.fingerprint import folder_hashes
from fleet.store.approvals import digest
from fleet.store.steps import Step
from fleet.types.agent import Agent
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig

Files = Mapping[str, Mapping[str, str]]

VARS = "../fleet.yaml"
# The steps that each hold one agent's whole conversation.
CONVERSATION = re.compile(r"attempt-\d+|round-\d+|fallback|grading")
PAID_FOR = ("model", "tool", "outside")


def agent_file_hashes(home: HomeConfig, agents: Iterable[Agent]) -> Files:
    return {agent.name: _hashes(home, agent) for agent in agents}


def edited_agents(home: HomeConfig, run_id: str, then: Files, *, allowed: bool) -> list[str]:
    """The agents that are not as the run knew them. Unless that is `allowed`, it is an error."""
    if gone := [name for name in then if name not in home.agents]:
        raise FleetError(
            f"Run {run_id} began with {', '.join(gone)}, which is no longer in agents/. "
            "Put it back, or start a new run."
        )
    now = agent_file_hashes(home, (home.agents[name] for name in then))
    edits = {
        name: sorted({path for path, _ in then[name].items() ^ now[name].items()})
        for name in then
        if then[name] != now[name]
    }
    if edits and not allowed:
        files = dict.fromkeys(
            "agents/fleet.yaml (vars)" if path == VARS else f"agents/{name}/{path}"
            for name, paths in edits.items()
            for path in paths
        )
        raise FleetError(
            "\n  ".join([f"These files were edited since run {run_id} began:", *files])
            + "\nUndo the edits, or keep the finished attempts and restart these agents' unfinished ones: "
            f"fleet resume {run_id} --restart-edited"
        )
    return list(edits)


async def restart(agents: Collection[str], top: Step) -> None:
    """Forget these agents' unfinished conversations. Their cost and their external calls still count."""
    spoken = [entry.key for entry in top.below("model") if entry.value["agent"] in agents]
    spoken += [entry.key for entry in top.below("node", "item") if entry.value["graph"] in agents]
    stale = tuple({f"{key}/" for each in spoken if (key := _unfinished(each, top))})
    # Newest first, so that after a kill the first model call is still there to mark the rest as stale.
    for entry in reversed([entry for entry in top.journal if entry.key.startswith(stale)]):
        if entry.kind in PAID_FOR:
            spent = top / "restarted" / digest(entry.key, entry.at)
            await top.journal.add(spent.key, entry.kind, entry.value, entry.seconds)
        await replace(top, key=entry.key).forget()


def _hashes(home: HomeConfig, agent: Agent) -> dict[str, str]:
    hashes = folder_hashes(agent.folder)
    # Its model, budget and limits are left out, since they are what a person mends in order to go on.
    hashes["agent.yaml"] = digest(agent.description, agent.subagents, agent.fallback, agent.output_schema)
    if home.vars:
        hashes[VARS] = digest(repr(sorted(home.vars.items())))
    return hashes


def _unfinished(key: str, top: Step) -> str | None:
    """The key of the conversation that a step is in, unless it or one around it has ended."""
    step, innermost = top, None
    for name in key.split("/"):
        parent, step = step, step / name
        if CONVERSATION.fullmatch(name):
            if _has_ended(name, step, parent):
                return None
            innermost = step.key
    return innermost


def _has_ended(name: str, step: Step, parent: Step) -> bool:
    if name.startswith("round-"):
        return (parent / "plan").done or (step / "answer").done
    if name == "fallback":
        part = parent.journal.get(parent.key)
        return part is not None and part.value["outcome"]["status"] != "waiting"
    return step.done or (step / "passed").done
