"""Tool calls written as straight-line code, though each one takes a turn of the agent's loop."""

from collections.abc import Iterable
from typing import NoReturn

from fleet.contracts.messages import Json, Reply, Request, ToolCall, ToolResult, ToolResults


class Turn(Exception):
    """The work cannot go on until the loop has had this reply."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class Steps:
    """The calls that an attempt has made. The work starts over at each turn, and gets further each time."""

    def __init__(self, request: Request) -> None:
        self.granted = {tool.name for tool in request.tools}
        self.made: list[tuple[ToolCall, ToolResult]] = [
            pair
            for asked, told in zip(request.messages, request.messages[1:], strict=False)
            if isinstance(asked, Reply) and isinstance(told, ToolResults)
            for pair in zip(asked.calls, told.results, strict=True)
        ]

    def results(self, tool: str) -> list[tuple[Json, ToolResult]]:
        return [(call.arguments, result) for call, result in self.made if call.name == tool]

    def call(self, tool: str, **arguments: object) -> ToolResult:
        """The result of this call, which is made first if it has not been."""
        for given, result in self.results(tool):
            if given == arguments:
                return result
        return self.send(tool, [arguments])

    def send(self, tool: str, arguments: Iterable[Json]) -> NoReturn:
        calls = (ToolCall(f"call-{number}", tool, each) for number, each in enumerate(arguments, 1))
        raise Turn(Reply(calls=tuple(calls)))

    def decline(self, reason: str) -> NoReturn:
        if "park_item" in self.granted and not self.results("park_item"):
            self.send("park_item", [{"reason": reason}])
        raise Turn(Reply(f"I cannot do this. {reason}"))
