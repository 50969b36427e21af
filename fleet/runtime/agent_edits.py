"""Detecting agents that were edited while a run was stopped, and restarting their unfinished work."""

from collections.abc import Collection, Iterable, Mapping

from fleet.parsing.fingerprint import folder_hashes
from fleet.store import keys, kinds
from fleet.store.approvals import digest
from fleet.store.steps import Step
from fleet.types.agent import Agent
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.outcomes import Waiting

Files = Mapping[str, Mapping[str, str]]

VARS = "../fleet.yaml"
PAID_FOR = (kinds.MODEL, *kinds.TOOL_CALLS)


def agent_file_hashes(home: HomeConfig, agents: Iterable[Agent]) -> Files:
    """Return the hashes of these agents' files, by agent and path."""
    return {agent.name: _hashes(home, agent) for agent in agents}


def edited_agents(home: HomeConfig, run_id: str, stored: Files, *, allowed: bool) -> list[str]:
    """Return the agents whose files differ from those that the run began with.

    Any edit is an error unless it is `allowed`. A missing agent is always an error.
    """
    if gone := [name for name in stored if name not in home.agents]:
        raise FleetError(
            f"Run {run_id} began with {', '.join(gone)}, which is no longer in agents/. "
            "Put it back, or start a new run."
        )
    now = agent_file_hashes(home, (home.agents[name] for name in stored))
    edits = {
        name: sorted({path for path, _ in stored[name].items() ^ now[name].items()})
        for name in stored
        if stored[name] != now[name]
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
    step_keys = [each.key for each in top.records(kinds.MODEL) if each.value.agent in agents]
    step_keys += [each.key for each in top.records(kinds.NODE, kinds.ITEM) if each.value.graph in agents]
    stale = {key for each in step_keys if (key := _unfinished_conversation(each, top))}
    # Newest first, so that after a kill the first model call is still there to mark the rest as stale.
    for entry in reversed(
        [entry for entry in top.journal if not stale.isdisjoint(keys.conversations(keys.parent(entry.key)))]
    ):
        if any(kind.matches(entry) for kind in PAID_FOR):
            await (top / keys.RESTARTED / digest(entry.key, entry.at)).record_copy(entry)
        await top.at(entry.key).forget()


def _hashes(home: HomeConfig, agent: Agent) -> dict[str, str]:
    hashes = folder_hashes(agent.folder)
    # Its model, budget and limits are left out, since a person changes those in order to resume.
    hashes["agent.yaml"] = digest(agent.description, agent.subagents, agent.fallback, agent.output_schema)
    if home.vars:
        hashes[VARS] = digest(repr(sorted(home.vars.items())))
    return hashes


def _unfinished_conversation(key: str, top: Step) -> str | None:
    """Return the key of the innermost conversation around a step, or None if any around it has ended."""
    innermost = None
    for innermost in keys.conversations(key):
        if _has_ended(top.at(innermost)):
            return None
    return innermost


def _has_ended(conversation: Step) -> bool:
    segment = keys.last_segment(conversation.key)
    if keys.round_.matches(segment):
        return (conversation.parent / keys.PLAN).done or (conversation / keys.ANSWER).done
    if segment == keys.FALLBACK:
        part = conversation.parent.read(kinds.PART)
        return part is not None and not isinstance(part.outcome, Waiting)
    return conversation.done or (conversation / keys.PASSED).done
