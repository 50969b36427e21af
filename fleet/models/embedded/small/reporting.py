"""Using an agent's own main tool. Code calls it, since the model invents arguments and drops findings."""

import re

from fleet.contracts.messages import Json, ToolSpec
from fleet.models.embedded.small.finding import MOST_NAMES
from fleet.models.embedded.small.steps import Steps
from fleet.models.embedded.small.words import files_in, stems, urls_in


def main_tool(tools: list[ToolSpec], brief: str, task: str) -> ToolSpec | None:
    """Of the tools that the brief names, the first that is closest to the task, if code can call it."""
    named = sorted((tool for tool in tools if f"`{tool.name}`" in brief), key=lambda t: brief.index(t.name))
    tool = max(named, key=lambda t: len(stems(task) & stems(f"{t.name} {t.description}")), default=None)
    return tool if tool and _arguments(tool, task) else None


def findings(steps: Steps, tool: ToolSpec, task: str) -> str:
    """What the tool says of the task. If it fails, the task is declined in the tool's words."""
    results = [steps.call(tool.name, **arguments) for arguments in _arguments(tool, task)]
    if faults := [result.content for result in results if result.is_error]:
        steps.decline(" ".join(faults))
    return "\n\n".join(result.content for result in results)


def asks_for(task: str, tool: ToolSpec) -> bool:
    """Whether the task uses the verb that starts the tool's name."""
    return tool.name.partition("_")[0].lower() in re.findall(r"\w+", task.lower())


def _arguments(tool: ToolSpec, task: str) -> list[Json]:
    """Those of each call to make. There is none when they would take judgment."""
    properties: Json = tool.parameters.get("properties", {})
    name = next(iter(properties), "")
    first = properties.get(name, {})
    about = stems(f"{name} {first.get('description', '')}") if first.get("type") == "string" else set()
    required = tool.parameters.get("required", [])
    if set(required) - {name}:
        return []
    if re.fullmatch("question|query", name):
        return [{name: task}]
    values = []
    if about & stems("address url"):
        values = urls_in(task) or files_in(task)
    elif about & stems("file"):
        values = files_in(task)
    if len(values) > MOST_NAMES:
        return []
    return [{name: value} for value in values] or ([] if required else [{}])
