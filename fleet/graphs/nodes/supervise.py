"""The `supervise` pattern: rules pick each next worker, and a model picks only when no rule does."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fleet.graphs.nodes.base import DeclaredNames, Fields, Parsers, build_if_valid
from fleet.graphs.nodes.pattern import InnerAction, Pattern, choose
from fleet.graphs.spec import END, FAIL, EdgeRule, NodeAction, Template, find_all
from fleet.graphs.templates import CONDITION, TEMPLATE, as_text, display
from fleet.parsing.models import model_parser
from fleet.parsing.names import fold, unknown
from fleet.parsing.parsers import TRIMMED, Parser, entries, integer, list_of, mapping_of, name_of, record
from fleet.parsing.yaml_nodes import YamlNode
from fleet.prompts import excerpt, render
from fleet.store import keys
from fleet.types.errors import Reason, Stop
from fleet.types.messages import Json, ModelSpec

if TYPE_CHECKING:
    from fleet.graphs.visit import Visit

# A worker that changes nothing in this many visits in a row is not visited again.
MAX_IDLE_VISITS = 3


@dataclass(frozen=True, slots=True)
class Worker:
    """One action that a supervisor can run. `about` tells the supervising model what it is for."""

    action: NodeAction
    writes: str
    input: Template | None = None
    about: str = ""


@dataclass(frozen=True, slots=True)
class Supervise(Pattern):
    """`supervise`: runs `workers` one at a time. Each of the `rules` leads to a worker, `end` or `fail`."""

    yaml_key = "supervise"

    workers: Mapping[str, Worker]
    rules: tuple[EdgeRule, ...] = ()
    turns: int = 20
    model: ModelSpec | None = None

    @classmethod
    def parsers(cls, declared: DeclaredNames) -> Parsers:
        workers = mapping_of(_worker_parser(declared))

        def with_workers(names: list[str]) -> Parser[Supervise]:
            rule = record({"when": CONDITION, "to": name_of("worker", [*names, END, FAIL])}, required=("to",))
            settings: Parsers = {
                "workers": workers,
                "rules": list_of(rule.then(lambda fields, _: EdgeRule(fields.get("when"), (fields["to"],)))),
                "turns": integer(1).about("The most visits of all workers together. Default: 20."),
                "model": model_parser(declared.models),
            }
            return build_if_valid(record(settings, required=("workers",)), build)

        def build(fields: Fields, place: YamlNode) -> Supervise:
            pattern = cls(**fields)
            if not pattern.workers:
                raise place.error('a supervisor needs at least one worker under "workers"')
            for template in find_all(pattern, Template):
                for name in sorted(template.visits - {"*", *pattern.workers}):
                    place.source.error(template.line, unknown("worker", name, pattern.workers))
            return pattern

        parser = Parser(
            lambda place: with_workers(list(_worker_names(place))).read(place), with_workers([]).schema
        )
        return {"supervise": parser.about("Rules, or else a model, pick each next worker.")}

    async def run(self, visit: Visit) -> Json | None:
        """Return the workers' latest values for the channels that the node writes. The rest stay inside."""
        written: Json = {}
        visits, idle = dict.fromkeys(self.workers, 0), dict.fromkeys(self.workers, 0)
        while True:
            turn = sum(visits.values()) + 1
            active = {name: worker for name, worker in self.workers.items() if idle[name] < MAX_IDLE_VISITS}
            values = {**written, "visits": dict(visits)}
            name = await self._pick_next(active, visit.child(keys.pick(turn), **values))
            if name == END:
                return {each: written[each] for each in visit.node.writes if each in written} or None
            if name == FAIL:
                raise Stop(Reason.FAILED_GRADING, f"A rule led to fail. {_progress(visits, written)}")
            if turn > self.turns:
                raise Stop(
                    Reason.LIMIT, f"It did not end in {self.turns} turns. {_progress(visits, written)}"
                )
            worker = self.workers[name]
            before = written.get(worker.writes, visit.state[worker.writes])
            with_input = replace(visit, node=replace(visit.node, input=worker.input or visit.node.input))
            value = await with_input.run_sub_step(worker.action, f"{turn}-{name}", **values)
            visits[name] += 1
            idle[name] = idle[name] + 1 if value is None or display(value) == display(before) else 0
            if value is not None:
                written[worker.writes] = value
            if idle[name] == MAX_IDLE_VISITS:
                visit.report_decision(
                    f"{name} changed nothing in {MAX_IDLE_VISITS} visits, and is not visited again."
                )

    async def _pick_next(self, active: Mapping[str, Worker], visit: Visit) -> str:
        """Return the name of the next worker, or `end` or `fail`."""
        for rule in self.rules:
            if rule.to[0] in (*active, END, FAIL) and (rule.when is None or visit.holds(rule.when)):
                return rule.to[0]
        if not active:
            raise Stop(Reason.LIMIT, "No worker changes anything any more, and no rule leads to end.")
        channels = dict.fromkeys(worker.writes for worker in self.workers.values())
        exists = [name for name in channels if display(visit.variables[name])]
        prompt = render(
            "graph/supervise",
            task=visit.state.task.text,
            workers=active,
            visits=visit.values["visits"],
            exists=exists,
            missing=[name for name in channels if name not in exists],
        )
        return await choose(visit, "choice", prompt, self.model, [*active, END])

    @property
    def nested(self) -> tuple[NodeAction, ...]:
        return self, *(worker.action for worker in self.workers.values())

    @property
    def private_writes(self) -> frozenset[str]:
        return frozenset(worker.writes for worker in self.workers.values())


def _worker_parser(declared: DeclaredNames) -> Parser[Worker]:
    action = InnerAction(declared)

    def build(fields: Fields, place: YamlNode) -> Worker:
        if fold(str(place.value)) in (END, FAIL):
            raise place.error('rename this worker: "end" and "fail" are where rules stop')
        return Worker(
            action.build(fields, place), fields["writes"], fields.get("input"), fields.get("about", "")
        )

    settings: Parsers = {
        "input": TEMPLATE.about("A subagent's task."),
        "writes": name_of("channel", declared.channels),
        "about": TRIMMED.about("What this worker is for, if a model has to choose."),
    }
    return build_if_valid(record(action.parsers | settings, required=("writes",)), build)


def _worker_names(place: YamlNode) -> Iterator[str]:
    """Yield every worker's name, even if that worker has errors, so that no rule is blamed for naming it."""
    for key, value in place.value.items() if isinstance(place.value, dict) else ():
        if fold(key) == "workers":
            yield from (name for name, _ in entries(value))


def _progress(visits: Mapping[str, int], written: Json) -> str:
    """Describe the visits and the latest values, for an error message."""
    counts = ", ".join(f"{name} {count}" for name, count in visits.items())
    latest = (f"{name}: {excerpt(as_text(value), 600)}" for name, value in written.items())
    return "\n".join([f"Visits: {counts}.", *latest])
