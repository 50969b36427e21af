"""Mapping a subagent's tools to a policy. Where Fleet cannot keep a restriction, it grants less."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from fleet.parsing.names import fold, quote
from fleet.parsing.parsers import TRIMMED
from fleet.parsing.yaml_nodes import YamlNode
from fleet.tools.built_in import BUILT_IN_TOOLS
from fleet.types.agent import Grant

_TOOLS = {
    "read": "read_file",
    "write": "write_file",
    "edit": "edit_file",
    "multiedit": "edit_file",
    "glob": "glob",
    "grep": "grep",
    "bash": "bash",
    "webfetch": "web_fetch",
    "websearch": "web_search",
}
# In Claude Code, a rule on the paths of Read or Edit binds the other file tools too.
_BOUND_BY = {"read": ("read_file", "glob", "grep"), "edit": ("edit_file", "write_file")}
_RULE = re.compile(r"([^\s,()]+)\s*(?:\(((?:[^()]|\([^()]*\))*)\))?[\s,]*")
_DOMAIN = re.compile(r"domain:\s*((\*\.)?[\w-]+(\.[\w-]+)*)", re.ASCII)

ToolRule = tuple[str, str | None]


def grants_of(settings: Mapping[str, YamlNode], notes: list[str]) -> dict[str, Grant]:
    """Return the tools that the agent may use. `notes` gains a line for each difference from the source."""
    if "tools" not in settings:
        notes.append("The source names no tools, which there means all. Here it has none: add some.")
    grants: dict[str, Grant] = {}
    allowed = list(_rules(settings.get("tools")))
    for rule in allowed:
        if reason := _allow(rule, grants):
            notes.append(f"Left out {_shown(rule)}: {reason}.")
    for rule in _rules(settings.get("disallowedtools")):
        for tool in _denied(rule):
            if grants.pop(tool, None):
                notes.append(f"Left out {tool}: disallowedTools has {_shown(rule)}.")
    mode = TRIMMED.read(settings["permissionmode"]) if "permissionmode" in settings else None
    if mode and fold(mode) == "plan":
        grants = {tool: grant for tool, grant in grants.items() if BUILT_IN_TOOLS[tool].effect == "read"}
        notes.append('permissionMode is "plan", so it has only the tools that read.')
    elif mode:
        notes.append(f"Left out permissionMode {quote(mode)}: set each tool's mode in policy.yaml.")
    if "hooks" in settings:
        grants = {tool: Grant("ask", hosts=grant.hosts) for tool, grant in grants.items()}
        notes.append("Left out hooks. They may have guarded its tools, so each call waits for approval.")
    notes += _advice(grants, allowed)
    return grants


def _advice(grants: Mapping[str, Grant], allowed: list[ToolRule]) -> Iterator[str]:
    if "bash" in grants:
        yield 'bash runs in the sandbox, with no network unless you add "network: true".'
    if any(fold(name) == "bash" and (not scope or "git" in scope) for name, scope in allowed):
        yield (
            'In bash, git has neither the real history nor your uncommitted changes. Add "git: allow" to '
            "policy.yaml for the read-only git tool, which has both."
        )
    if "web_search" in grants:
        yield 'web_search needs a provider under "search" in agents/fleet.yaml.'


def _rules(node: YamlNode | None) -> Iterator[ToolRule]:
    """Yield each tool's name and scope, from a list or from text with commas or spaces."""
    if node is None:
        return
    items = node.value if isinstance(node.value, list) else [node]
    if not all(isinstance(item.value, str) for item in items):
        raise node.error('write tools as "Read, Grep" or as a list of names')
    # Joined, since YAML splits [Bash(git add, git diff)] at its comma.
    text, at = ", ".join(str(item.value) for item in items).strip(", \n"), 0
    while at < len(text):
        if (found := _RULE.match(text, at)) is None:
            raise node.error(f"cannot read the tools from {quote(text[at:])} on; check the brackets")
        if fold(found[1]) in ("except", "but", "not", "no", "without"):
            raise node.error("list only the tools that it may use; put the others in disallowedTools")
        scope = found[2] and found[2].strip()
        yield found[1].strip("\"'“”‘’;"), None if scope == "*" else scope
        at = found.end()


def _allow(rule: ToolRule, grants: dict[str, Grant]) -> str | None:
    """Add the rule's grant to `grants`, or return the reason why it cannot be imported."""
    name, scope = fold(rule[0]), rule[1]
    if name.startswith("mcp__"):
        return "MCP tools are not imported"
    if name in ("agent", "task"):
        return 'an agent with tools cannot delegate; list "subagents" in an orchestrator'
    if name in ("*", "all"):
        return "name each tool that it needs in policy.yaml"
    if (tool := _TOOLS.get(name)) is None:
        return "Fleet has no such tool"
    if scope is None:
        grants[tool] = Grant()
    elif tool == "web_fetch" and (domain := _DOMAIN.fullmatch(scope)):
        if (hosts := grants[tool].hosts if tool in grants else ()) is not None:
            grants[tool] = Grant(hosts=(*hosts, domain[1].lower()))
    else:
        return f"this scope cannot be carried over, and all of {tool} would be more than it allows"
    return None


def _denied(rule: ToolRule) -> list[str]:
    """Return the tools that a denial removes. One with a scope removes the whole tool."""
    name, scope = fold(rule[0]), rule[1]
    if scope is not None and name in _BOUND_BY:
        return list(_BOUND_BY[name])
    return [tool for theirs, tool in _TOOLS.items() if fnmatchcase(theirs, name)]


def _shown(rule: ToolRule) -> str:
    return quote(rule[0] if rule[1] is None else f"{rule[0]}({rule[1]})")
