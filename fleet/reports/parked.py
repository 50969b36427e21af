"""Parked items as text: a table of them, and one item in full."""

import json
import textwrap
from collections.abc import Iterator
from typing import Any

from fleet.reports.text import aligned, one_line
from fleet.types.messages import Json


def parked_table(items: list[Json]) -> str:
    """Return a table with a row for each item."""
    columns = {"ID": "id", "REASON": "reason", "AGENT": "agent", "TIMES": "times_parked", "TASK": "task"}
    if len({(item["agent"], item["task"]) for item in items}) < len(items):
        # Nothing else would tell these items apart.
        columns |= {"GOAL": "goal", "WORKSPACE": "workspace"}
    rows = [list(columns)]
    rows += [[one_line(str(item[name] or "-"), 70) for name in columns.values()] for item in items]
    return aligned(rows)


def item_lines(item: Json) -> Iterator[str]:
    """Yield every field of an item that is not empty, including any that a person added."""
    shown = item | {
        "verdict": "\n".join(_verdict_lines(item["verdict"] or {})),
        "needs": ", ".join(item["needs"]),
        "earlier": "\n".join(
            " ".join(filter(None, map(parking.get, ("run_id", "parked_at", "reason"))))
            for parking in item["earlier"]
        ),
    }
    for name, value in shown.items():
        if value not in (None, "", [], {}):
            text = _text(value)
            # Indented, so that a line of a model's output cannot pose as a field.
            yield f"{name}:\n{textwrap.indent(text, '    ')}" if "\n" in text else f"{name}: {text}"


def _verdict_lines(verdict: Json) -> Iterator[str]:
    match verdict:
        case {"rubric": rubric, "overallScore": score, "maxScore": top, "criteria": list(criteria)}:
            yield f"{score}/{top} on {rubric}. {verdict.get('summary', '')}"
            for criterion in criteria:
                match criterion:
                    case {"name": name, "score": score, "justification": why}:
                        yield f"{name} {score}: {why}"
                    case _:
                        yield _text(criterion)
        case _ if verdict:
            yield _text(verdict)


def _text(value: Any) -> str:
    return value.rstrip() if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
