"""The journal's record of attempts that were handed to workers, which may outlive the starting command."""

from dataclasses import replace

from fleet.loop.scope import Scope
from fleet.store import keys, kinds
from fleet.store.approvals import digest
from fleet.store.records import Handover
from fleet.store.steps import Step
from fleet.types.errors import FleetError


def open_handovers(step: Step) -> list[Handover]:
    """Return the run's handovers whose steps may not all be in its journal yet."""
    return [each for each in step.at(keys.HANDOVERS).values(kinds.HANDOVER) if each.is_open]


def handover_of(attempt: Step) -> Handover | None:
    """Return an attempt's latest handover."""
    return attempt.at(_key(attempt.key)).read(kinds.HANDOVER)


async def record_handover(step: Step, handover: Handover) -> None:
    await step.at(_key(handover.attempt)).record(kinds.HANDOVER, handover)


async def abandon_handovers(scope: Scope) -> None:
    """Go on without the attempts that are out on workers, unless that could repeat an external call."""
    handovers = open_handovers(scope.step)
    if risky := next((each for each in handovers if each.external), None):
        raise FleetError(
            f"Part {risky.part} is out on a worker, and may have made external calls there. "
            f"Only `fleet resume` can collect it, from Temporal at {risky.address}."
        )
    if handovers:
        scope.emit(
            "notice", text="The attempts that are out on workers go on here, from the steps collected."
        )
    for handover in handovers:
        await record_handover(scope.step, replace(handover, state="closed"))


def _key(attempt: str) -> str:
    # Not under the attempt, whose steps a restart forgets.
    return keys.join(keys.HANDOVERS, digest(attempt))
