"""`discover`: a finder is asked again and again, until it finds nothing new."""

import json
from typing import Any

from fleet.graphs.channels import GATHERING, key_of
from fleet.graphs.loading.templates import as_text
from fleet.graphs.patterns.spec import Discover
from fleet.graphs.spec import RunCommand
from fleet.graphs.visit import Visit
from fleet.prompts import excerpt
from fleet.store import keys, kinds
from fleet.store.steps import Step
from fleet.types.errors import Reason, Stop
from fleet.types.messages import Json
from fleet.types.outcomes import RESUMABLE_REASONS


async def discover(shape: Discover, visit: Visit) -> list[Any]:
    """The first finding of each key that the node's channel does not hold already."""
    found: list[Any] = []
    seen = {key_of(each, None): each for each in _keys_held(shape.key, visit)}
    dry = tokens = 0
    why = f"its limit is {shape.rounds}"
    for number in range(1, shape.rounds + 1):
        name, before = keys.round_(number), len(found)
        try:
            value = await visit.perform(shape.finder, name, seen=list(seen.values()), round=number)
            findings = _findings(
                _printed(value) if isinstance(shape.finder, RunCommand) else value, shape.key
            )
        except Stop as stop:
            if stop.reason in RESUMABLE_REASONS or not found:
                raise
            why = f"that round failed: {stop.detail}"
            break
        for finding in findings:
            if (key := key_of(finding, shape.key)) not in seen:
                seen[key] = finding[shape.key] if shape.key else finding
                found.append(finding)
        dry = 0 if len(found) > before else dry + 1
        if dry == shape.dry_rounds:
            why = "it ran dry"
            break
        if shape.tokens and (tokens := tokens + _tokens(visit.scope.step / name)) >= shape.tokens:
            why = f"its budget of {shape.tokens:,} tokens is spent"
            break
    visit.decide(f"Found {len(found):,}, and stopped at round {number} because {why.rstrip('.')}.")
    return found


def _keys_held(key: str | None, visit: Visit) -> list[Any]:
    """What an earlier visit found stays seen, whatever later nodes made of it."""
    channels = visit.state.graph.channels
    gathered = (visit.state[name] or () for name in visit.node.writes if channels[name].merge in GATHERING)
    held = [each for items in gathered for each in items]
    return [each[key] for each in held if isinstance(each, dict) and key in each] if key else held


def _printed(ran: Json) -> Any:
    """A command's JSON, or else its lines."""
    if ran["exit_code"]:
        raise _unfit(ran, "the exit code 0")
    try:
        value = json.loads(ran["output"])
    except ValueError:
        value = None
    return value if isinstance(value, list | dict) else [line for line in ran["output"].splitlines() if line]


def _findings(value: Any, key: str | None) -> list[Any]:
    """A list, or the one list in a mapping, since most providers want a schema to be an object."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            value = json.loads(value)
        except ValueError:
            raise _unfit(value, "a list") from None
    lists = [each for each in (value.values() if isinstance(value, dict) else [value]) if type(each) is list]
    if len(lists) != 1:
        raise _unfit(value, "a list, or a mapping with one list in it")
    for finding in lists[0] if key else ():
        if not isinstance(finding, dict) or key not in finding:
            raise _unfit(finding, f'findings that have the key "{key}"')
    return lists[0]


def _unfit(value: Any, wanted: str) -> Stop:
    gave = excerpt(as_text(value), 200) or "nothing"
    return Stop(Reason.AGENT_ERROR, f"The finder must give {wanted}, and gave: {gave}")


def _tokens(step: Step) -> int:
    return sum(call.reply.usage.tokens for call in step.values(kinds.MODEL))
