"""Opening the sources that an answer may quote. Each function gives their texts, by name."""

import re

from fleet.contracts.messages import ToolSpec
from fleet.contracts.numbered import unnumbered
from fleet.models.embedded.small.finding import likely_files, named_files
from fleet.models.embedded.small.steps import Steps
from fleet.models.embedded.small.words import files_in, urls_in

MOST_SOURCES = 2

_HIT = re.compile(r"^(?:From )?([^:\n]+?\.[A-Za-z]\w{1,7})(?::|, .*:$)", re.MULTILINE)


def open_sources(steps: Steps, task: str) -> dict[str, str]:
    """The pages or files that the task names, or else the files that hold its words."""
    if opened := _opened(steps, "web_fetch", "url") or _opened(steps, "read_file", "path"):
        return opened
    if (urls := urls_in(task)) and "web_fetch" in steps.granted:
        steps.send("web_fetch", [{"url": url} for url in urls[:MOST_SOURCES]])
    paths = named_files(steps, task) or files_in(task) or likely_files(steps, task)
    if not paths or "read_file" not in steps.granted:
        steps.decline(
            "The task names no source that can be opened, and no file in the workspace bears on it."
        )
    return steps.send("read_file", [{"path": path} for path in paths[:MOST_SOURCES]])


def reader_among(tools: list[ToolSpec]) -> ToolSpec | None:
    readers = (tool for tool in tools if tool.name.startswith("read_"))
    return next((tool for tool in readers if len(tool.parameters.get("required", ())) == 1), None)


def open_found(steps: Steps, hits: str, reader: ToolSpec) -> dict[str, str]:
    """The files that an agent's own search found. Its result also has remarks, which are no source."""
    (parameter,) = reader.parameters["required"]
    if opened := _opened(steps, reader.name, parameter):
        return opened
    if not (paths := list(dict.fromkeys(_HIT.findall(hits)))):
        steps.decline(f"The search named no file to quote. {hits}")
    return steps.send(reader.name, [{parameter: path} for path in paths[:MOST_SOURCES]])


def _opened(steps: Steps, tool: str, parameter: str) -> dict[str, str]:
    results = steps.results(tool)
    if results and all(told.is_error for _, told in results):
        steps.decline(results[0][1].content)
    return {asked[parameter]: unnumbered(told.content) for asked, told in results if not told.is_error}
