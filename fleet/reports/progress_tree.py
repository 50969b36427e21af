"""The state of each part and graph node of a run, kept up to date from its events."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from fleet.reports.progress import claim_text, progress_line, tool_subject
from fleet.reports.run import score
from fleet.store.events import Event
from fleet.types.messages import Usage

Status = Literal["queued", "working", "waiting", "accepted", "done", "parked"]

_PERCENT = re.compile(r"(.+): (\d{1,3})%")


@dataclass(slots=True, eq=False)
class ProgressEntry:
    """One row of the tree: a part, a visit to a node, or an item of a fan-out.

    Only a `planned` entry counts in the totals. `doing` describes its current activity. `writing` is set
    while its model streams a reply: the tool being called, or "", and the latest text.
    """

    name: str
    parent: "ProgressEntry | None" = None
    planned: bool = False
    status: Status = "queued"
    agent: str = ""
    task: str = ""
    attempt: int = 0
    doing: str = ""
    writing: tuple[str, str] | None = None
    score: str = ""
    items: int = 0
    started: float | None = None
    ended: float | None = None
    usage: Usage = Usage()
    children: "dict[str, ProgressEntry]" = field(default_factory=dict)

    def with_ancestors(self) -> "Iterator[ProgressEntry]":
        """Yield this entry and all above it, the run last."""
        entry: ProgressEntry | None = self
        while entry:
            yield entry
            entry = entry.parent

    def descendants(self) -> "Iterator[ProgressEntry]":
        for child in self.children.values():
            yield child
            yield from child.descendants()

    def begin(self, at: float, doing: str = "") -> None:
        self.status, self.doing, self.ended = "working", doing, None
        self.started = at if self.started is None else self.started

    def end(self, at: float, status: Status, doing: str = "") -> None:
        """End the entry and those still working below it, since a graph emits no event when a call ends."""
        self.status, self.doing, self.ended = status, doing, at
        for entry in self.descendants():
            if entry.status == "working":
                entry.status, entry.doing, entry.ended = "done" if status == "accepted" else status, "", at


class ProgressTree:
    """A run's progress. `run` is the root entry. `download` is what is being fetched, and its percentage."""

    def __init__(self) -> None:
        self.run = ProgressEntry("")
        self.download: tuple[str, int] | None = None
        self._entries = {"": self.run}
        self._visits: dict[tuple[str, str], ProgressEntry] = {}

    def update(self, event: Event) -> str | None:
        """Apply an event. If it has no place in the tree but should be shown, return a line for it."""
        if event.kind == "notice":
            found = _PERCENT.fullmatch(event.data["text"])
            self.download = (found[1], int(found[2])) if found else None
            return None if found else progress_line(event)
        if event.kind == "decision":
            return progress_line(event)
        entry = self._entry(event.part)
        entry.writing = (event.data["tool"] or "", event.data["text"]) if event.kind == "writing" else None
        if "node" in event.data:
            self._update_graph(event)
        elif event.kind in ("accepted", "parked", "waiting"):
            _end(entry, event)
        elif event.kind == "claim":
            entry.doing = claim_text(event)
        else:
            self._update_part(entry, event)
        return None

    def _update_part(self, entry: ProgressEntry, event: Event) -> None:
        data = event.data
        match event.kind:
            case "started":
                entry.name, entry.task, entry.started = data["run_id"], data["goal"], event.at
            case "plan":
                entry.doing = ""
                for part in data["parts"]:
                    new = self._entry(part["id"])
                    new.planned, new.agent, new.task = True, part["agent"] or "no agent", part["task"]
            case "planning" | "summarising":
                entry.begin(event.at, event.kind)
                entry.agent = data["agent"]
            case "attempt":
                entry.begin(event.at)
                entry.agent, entry.attempt = data["agent"], data["attempt"]
            case "tool":
                entry.doing = f"{data['tool']} {tool_subject(event)}"
            case "judging":
                entry.doing = "grading" if event.part else "grading the plan"
            case "retry":
                entry.score = _score(event)
            case "model":
                self.download, usage = None, Usage(**data["usage"])
                for each in entry.with_ancestors():
                    each.usage += usage
            case "finished":
                entry.doing, entry.ended = "", event.at

    def _update_graph(self, event: Event) -> None:
        data = event.data
        prefix = f"{event.part}/" if event.part else ""
        if event.kind == "item_failed":
            self._entry(data["item"]).end(event.at, "parked", _reason(event))
        elif event.kind == "item":
            self._item_ended(event)
        else:
            # A node has the id of the part that its agent would be gated as, so the two share an entry.
            entry = self._entry(f"{prefix}{data['node']}-{data['visit']}")
            entry.name = data["node"] + (f" #{data['visit']}" if data["visit"] > 1 else "")
            if event.kind == "node":
                entry.begin(event.at)
                entry.items = 0
                self._visits[event.part, data["node"]] = entry
            elif event.kind == "node_done":
                status: Status = "accepted" if entry.status == "accepted" else "done"
                entry.end(event.at, status, f"{entry.items:,} items" if entry.items > 1 else "")
            else:
                entry.end(event.at, "parked", _reason(event))

    def _item_ended(self, event: Event) -> None:
        """Remove a finished item from the tree, and count it on its node."""
        if node := self._visits.get((event.part, event.data["node"])):
            node.items += 1
            node.doing = f"{node.items:,} of {event.data['of']:,} items"
            for key in [key for key in node.children if key.endswith(f"-{event.data['number']}")]:
                del node.children[key], self._entries[key]

    def _entry(self, key: str) -> ProgressEntry:
        if key not in self._entries:
            above, _, name = key.rpartition("/")
            node = key.rpartition(".")[0]
            if "." in name and node in self._entries:
                parent, name = self._entries[node], name.rpartition(".")[2]
            else:
                parent = self._entry(above)
            self._entries[key] = parent.children[key] = ProgressEntry(name, parent)
        return self._entries[key]


def _end(entry: ProgressEntry, event: Event) -> None:
    entry.attempt = event.data["attempts"]
    if event.kind == "accepted":
        entry.score = _score(event)
        entry.end(event.at, "accepted")
    elif event.kind == "parked":
        entry.end(event.at, "parked", _reason(event))
    else:
        calls = ", ".join(each["tool"] for each in event.data["approvals"])
        entry.end(event.at, "waiting", f"needs approval: {calls}" if calls else "waits on another part")


def _score(event: Event) -> str:
    verdict = event.data["verdict"]
    return score(verdict) if verdict["maxScore"] else ""


def _reason(event: Event) -> str:
    return f"{event.data['reason']}: {event.data['detail']}"
