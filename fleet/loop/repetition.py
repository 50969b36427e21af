"""Detecting a model that is stuck, repeating the same tool calls with the same results."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from fleet.store.approvals import digest
from fleet.types.errors import Reason, Stop
from fleet.types.messages import ToolCall, ToolResult

WARN_AT = 3
STOP_AT = 5


class RepetitionGuard:
    """A counter of one attempt's repeated calls, which warns the model and then stops it.

    Any new call or new result resets the counts, so running the same tests after each edit is fine.
    """

    def __init__(self, agent: str) -> None:
        self._agent = agent
        self._seen: set[str] = set()
        self._repeats: Counter[str] = Counter()

    def check(self, calls: Sequence[ToolCall], results: tuple[ToolResult, ...]) -> tuple[ToolResult, ...]:
        """Return a turn's results, with a warning if it is a repeat. Raise `Stop` if the repeats go on."""
        turn = {
            digest(call.name, call.arguments, result.content)
            for call, result in zip(calls, results, strict=True)
        }
        if not turn <= self._seen:
            self._seen |= turn
            self._repeats.clear()
            return results
        self._repeats.update(turn)
        times = 1 + min(self._repeats[each] for each in turn)
        if times < WARN_AT:
            return results
        names = ", ".join(dict.fromkeys(call.name for call in calls))
        repeated = f"called {names} {times} times with the same arguments and the same result"
        if times >= STOP_AT:
            raise Stop(Reason.LIMIT, f"{self._agent} {repeated}, and went on after a warning.")
        warning = f"[You have {repeated}. Do something else or give your answer, or you will be stopped.]"
        return *results[:-1], replace(results[-1], content=f"{results[-1].content}\n\n{warning}")
