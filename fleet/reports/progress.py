"""A run's progress as plain lines."""

from fleet.reports.run import score
from fleet.reports.text import count, one_line
from fleet.store.events import Event
from fleet.types.messages import Json


def progress_line(event: Event) -> str | None:
    """Return the line for an event, or None if the event is not shown."""
    text = claim_text(event) if event.kind == "claim" else _part_text(event) or _graph_text(event)
    return text and (f"[{event.part}] {text}" if event.part else text)


def _part_text(event: Event) -> str | None:
    data = event.data
    match event.kind:
        case "started":
            return f"Run {data['run_id']}"
        case "notice":
            return str(data["text"])
        case "planning" | "summarising":
            return f"{data['agent']} is {event.kind}"
        case "plan":
            lines = [
                f"  {p['id']}: {p['agent'] or 'no agent'}: {one_line(p['task'], 80)}" for p in data["parts"]
            ]
            return "\n".join([f"Plan of {count(len(lines), 'part')}", *lines])
        case "attempt":
            return f"{data['agent']}, attempt {data['attempt']}"
        case "tool":
            return f"{data['tool']} {tool_subject(event)}".strip()
        case "judging":
            return "checking and grading" + ("" if event.part else " the plan")
        case "retry":
            return f"did not pass: {one_line(_failure_summary(data['verdict']), 160)}"
        case "accepted":
            return f"✔ accepted ({score(data['verdict'])})"
        case "parked":
            return f"✖ parked: {data['reason']}. {one_line(data['detail'], 160)}"
    return _waiting(data["approvals"]) if event.kind == "waiting" else None


def _graph_text(event: Event) -> str | None:
    data = event.data
    match event.kind:
        case "node":
            return f"node {data['node']}" + (f", visit {data['visit']}" if data["visit"] > 1 else "")
        case "item" if data["number"] % max(1, data["of"] // 10) == 0:
            return f"{data['node']}: item {data['number']:,} of {data['of']:,}"
        case "decision":
            return f"{data['node']}: {one_line(data['text'], 160)}"
        case "node_failed" | "item_failed":
            return f"✖ {data.get('item', data['node'])}: {data['reason']}. {one_line(data['detail'], 160)}"
    return None


def _failure_summary(verdict: Json) -> str:
    """Return a verdict's summary. If it only names failed checks, add what the first one found."""
    summary, first = verdict["summary"], next(iter(verdict["criteria"]), None)
    if first and summary.startswith(f"Failed: {first['name']}"):
        return " ".join([summary, *first["justification"].splitlines()[:1]])
    return str(summary)


def _waiting(approvals: list[Json]) -> str:
    calls = ", ".join(f"{each['tool']} ({each['id']})" for each in approvals)
    return f"waiting for approval: {calls}" if calls else "waiting on another part"


def claim_text(event: Event) -> str:
    """Return what a program says that it is doing, marked as its own word."""
    about, title, status = (event.data[name] for name in ("about", "title", "status"))
    state = f" ({status.replace('_', ' ')})" if status else ""
    return f"says: {'plan: ' * (about == 'plan')}{one_line(title, 70)}{state}"


def tool_subject(event: Event) -> str:
    """Return a call's first argument, which for most tools says what the call is about."""
    return one_line(str(next(iter(event.data["arguments"].values()), "")), 70)
