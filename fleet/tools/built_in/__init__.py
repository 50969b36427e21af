"""The registry of built-in tools. To add one, define it as `definition.py` shows and list it here."""

from collections.abc import Iterable, Mapping

from fleet.tools.built_in import bash, file_search, files, git, parking, skills, web_fetch, web_search
from fleet.tools.built_in.definition import BuiltInTool

# The tools that a policy can grant, in the order that editors and error messages list them.
BUILT_IN_TOOLS: Mapping[str, BuiltInTool] = {
    tool.name: tool
    for tool in (
        files.read_file,
        files.write_file,
        files.edit_file,
        file_search.glob,
        file_search.grep,
        git.git,
        bash.bash,
        web_fetch.web_fetch,
        web_search.web_search,
        parking.list_parked,
        parking.park_item,
    )
}
# No policy grants this one: an agent has it if it has skills.
SKILL_TOOL = skills.load_skill
ORCHESTRATOR_TOOLS = frozenset(name for name, tool in BUILT_IN_TOOLS.items() if tool.for_orchestrators)


def built_in_among(names: Iterable[str]) -> dict[str, BuiltInTool]:
    """Return the definitions of the built-in tools among these names."""
    return {name: BUILT_IN_TOOLS[name] for name in names if name in BUILT_IN_TOOLS}
