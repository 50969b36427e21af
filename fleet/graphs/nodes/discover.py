"""The `discover` pattern: a finder is run again and again, until it finds nothing new."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fleet.graphs.nodes.base import DeclaredNames, Fields, Parsers, build_if_valid
from fleet.graphs.nodes.pattern import InnerAction, Pattern
from fleet.graphs.nodes.tools import RunCommand
from fleet.graphs.spec import NodeAction
from fleet.graphs.templates import as_text, item_key
from fleet.parsing.parsers import TRIMMED, integer, record
from fleet.parsing.yaml_nodes import YamlNode
from fleet.prompts import excerpt
from fleet.store import keys, kinds
from fleet.store.steps import Step
from fleet.types.errors import Reason, Stop
from fleet.types.messages import Json
from fleet.types.outcomes import RESUMABLE_REASONS

if TYPE_CHECKING:
    from fleet.graphs.visit import Visit


@dataclass(frozen=True, slots=True)
class Discover(Pattern):
    """`discover`: collects the findings that `finder` returns in each round, without repeats.

    The finder and the node's `input` may use `seen` and `round`.
    """

    yaml_key = "discover"
    skips_seen = True

    finder: NodeAction
    key: str | None = None
    dry_rounds: int = 2
    rounds: int = 10
    tokens: int | None = None

    @classmethod
    def parsers(cls, declared: DeclaredNames) -> Parsers:
        finder = InnerAction(declared)
        settings: Parsers = {
            "key": TRIMMED.about("The field that tells findings apart. Default: the whole finding."),
            "dry_rounds": integer(1).about(
                "Stop after so many rounds in a row with nothing new. Default: 2."
            ),
            "rounds": integer(1).about("The most rounds. Default: 10."),
            "tokens": integer(1).about("Start no round once so many tokens are spent."),
        }

        def build(fields: Fields, place: YamlNode) -> Discover:
            return cls(finder.build(fields, place), **{key: fields[key] for key in settings if key in fields})

        parser = build_if_valid(record(finder.parsers | settings), build)
        return {"discover": parser.about("Asks a finder until it finds nothing new.")}

    async def run(self, visit: Visit) -> list[Any]:
        """Return the first finding for each key that the node's channel does not hold already."""
        found: list[Any] = []
        seen = {item_key(each, None): each for each in _keys_already_held(self.key, visit)}
        dry = tokens = 0
        why = f"its limit is {self.rounds}"
        for number in range(1, self.rounds + 1):
            name, before = keys.round_(number), len(found)
            try:
                value = await visit.run_sub_step(self.finder, name, seen=list(seen.values()), round=number)
                if isinstance(self.finder, RunCommand):
                    value = _parse_command_output(value)
                findings = _findings_in(value, self.key)
            except Stop as stop:
                if stop.reason in RESUMABLE_REASONS or not found:
                    raise
                why = f"that round failed: {stop.detail}"
                break
            for finding in findings:
                if (key := item_key(finding, self.key)) not in seen:
                    seen[key] = finding[self.key] if self.key else finding
                    found.append(finding)
            dry = 0 if len(found) > before else dry + 1
            if dry == self.dry_rounds:
                why = "it ran dry"
                break
            if self.tokens and (tokens := tokens + _tokens_spent(visit.scope.step / name)) >= self.tokens:
                why = f"its budget of {self.tokens:,} tokens is spent"
                break
        visit.report_decision(
            f"Found {len(found):,}, and stopped at round {number} because {why.rstrip('.')}."
        )
        return found

    @property
    def nested(self) -> tuple[NodeAction, ...]:
        return self, self.finder


def _keys_already_held(key: str | None, visit: Visit) -> list[Any]:
    """Return what earlier visits found, so that it stays seen even if later nodes rejected it."""
    channels = visit.state.graph.channels
    lists = (visit.state[name] or () for name in visit.node.writes if channels[name].is_list)
    held = [each for items in lists for each in items]
    return [each[key] for each in held if isinstance(each, dict) and key in each] if key else held


def _parse_command_output(result: Json) -> Any:
    """Return the JSON that a command printed, or else its lines."""
    if result["exit_code"]:
        raise _wrong_value(result, "the exit code 0")
    try:
        value = json.loads(result["output"])
    except ValueError:
        value = None
    return value if isinstance(value, list | dict) else list(filter(None, result["output"].splitlines()))


def _findings_in(value: Any, key: str | None) -> list[Any]:
    """Return a list, or the one list in a mapping, since most providers want a schema to be an object."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            value = json.loads(value)
        except ValueError:
            raise _wrong_value(value, "a list") from None
    lists = [each for each in (value.values() if isinstance(value, dict) else [value]) if type(each) is list]
    if len(lists) != 1:
        raise _wrong_value(value, "a list, or a mapping with one list in it")
    for finding in lists[0] if key else ():
        if not isinstance(finding, dict) or key not in finding:
            raise _wrong_value(finding, f'findings that have the key "{key}"')
    return lists[0]


def _wrong_value(value: Any, wanted: str) -> Stop:
    gave = excerpt(as_text(value), 200) or "nothing"
    return Stop(Reason.AGENT_ERROR, f"The finder must give {wanted}, and gave: {gave}")


def _tokens_spent(step: Step) -> int:
    return sum(call.reply.usage.tokens for call in step.values(kinds.MODEL))
