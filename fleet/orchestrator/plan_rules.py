"""The rule table, as it applies to an orchestrator's plan."""

from collections.abc import Sequence
from dataclasses import replace

from fleet.loop.history import SHORTEST_RESULT, window_capacity
from fleet.loop.scope import Run
from fleet.types.outcomes import Part
from fleet.types.rule_table import Fact

# A task's prompt gives this share of its room to the outputs that it builds on.
INPUTS_SHARE = 3


def refusals(parts: Sequence[Part], run: Run) -> list[str]:
    """Only the row on piles applies: parts share no transcript or cycle, and each writes in its own copy."""
    row = replace(run.home.rules[Fact.PILE], shape="add parts that each summarise some of them")
    return [
        row.message(f'part "{part.id}" needs {len(part.needs)} outputs, and its window holds {most}')
        for part in parts
        if row.refused_edge and len(part.needs) > 2 and len(part.needs) > (most := _window(part, run))
    ]


def _window(part: Part, run: Run) -> int:
    agent = run.home.agents.get(part.agent or "")
    room = window_capacity(run.models.window(agent.model) if agent else None)
    return max(2, min(int(run.home.rules[Fact.PILE].threshold), room // INPUTS_SHARE // SHORTEST_RESULT))
