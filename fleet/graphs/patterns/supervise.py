"""`supervise`: rules pick each next worker, and a model picks only when no rule does."""

from collections.abc import Mapping
from dataclasses import replace

from fleet.graphs.loading.templates import as_text, shown
from fleet.graphs.patterns.spec import Supervise, Worker
from fleet.graphs.patterns.steps import choose
from fleet.graphs.spec import END, FAIL
from fleet.graphs.visit import Visit
from fleet.prompts import excerpt, render
from fleet.store import keys
from fleet.types.errors import Reason, Stop
from fleet.types.messages import Json

IDLE_VISITS = 3


async def supervise(shape: Supervise, visit: Visit) -> Json | None:
    """The workers' latest values, for the channels that the node writes. The rest stay inside."""
    written: Json = {}
    visits, idle = dict.fromkeys(shape.workers, 0), dict.fromkeys(shape.workers, 0)
    while True:
        turn = sum(visits.values()) + 1
        active = {name: worker for name, worker in shape.workers.items() if idle[name] < IDLE_VISITS}
        values = {**written, "visits": dict(visits)}
        name = await _next(shape, active, visit.below(keys.pick(turn), **values))
        if name == END:
            return {channel: written[channel] for channel in visit.node.writes if channel in written} or None
        if name == FAIL:
            raise Stop(Reason.FAILED_GRADING, f"A rule led to fail. {_account(visits, written)}")
        if turn > shape.turns:
            raise Stop(Reason.LIMIT, f"It did not end in {shape.turns} turns. {_account(visits, written)}")
        worker = shape.workers[name]
        before = written.get(worker.writes, visit.state[worker.writes])
        briefed = replace(visit, node=replace(visit.node, input=worker.input or visit.node.input))
        value = await briefed.perform(worker.action, f"{turn}-{name}", **values)
        visits[name] += 1
        idle[name] = idle[name] + 1 if value is None or shown(value) == shown(before) else 0
        if value is not None:
            written[worker.writes] = value
        if idle[name] == IDLE_VISITS:
            visit.decide(f"{name} changed nothing in {IDLE_VISITS} visits, and is not visited again.")


async def _next(shape: Supervise, active: Mapping[str, Worker], visit: Visit) -> str:
    for rule in shape.rules:
        if rule.to[0] in (*active, END, FAIL) and (rule.when is None or visit.holds(rule.when)):
            return rule.to[0]
    if not active:
        raise Stop(Reason.LIMIT, "No worker changes anything any more, and no rule leads to end.")
    channels = dict.fromkeys(worker.writes for worker in shape.workers.values())
    exists = [name for name in channels if shown(visit.names[name])]
    prompt = render(
        "graph/supervise",
        task=visit.state.task.text,
        workers=active,
        visits=visit.values["visits"],
        exists=exists,
        missing=[name for name in channels if name not in exists],
    )
    return await choose(visit, "choice", prompt, shape.model, [*active, END])


def _account(visits: Mapping[str, int], written: Json) -> str:
    counts = ", ".join(f"{name} {count}" for name, count in visits.items())
    latest = (f"{name}: {excerpt(as_text(value), 600)}" for name, value in written.items())
    return "\n".join([f"Visits: {counts}.", *latest])
