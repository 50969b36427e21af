"""Finding an agent's own tools by reading their source. None of it is run."""

import ast
import contextlib
import re
from dataclasses import replace
from typing import Any, get_args

from fleet.parsing.layout import is_folder, names_in
from fleet.parsing.names import match, quote, unknown
from fleet.parsing.references import read_python
from fleet.parsing.source import Invalid, SourceFile
from fleet.tools.built_in import BUILT_IN_TOOLS, SKILL_TOOL
from fleet.types.agent import Effect, OwnTool

Definition = ast.FunctionDef | ast.AsyncFunctionDef
ToolsByName = dict[str, tuple[OwnTool, int]]

_DECORATORS = ("fleet.tool", "fleet.tools.tool")
_RESERVED_NAMES = [tool.name for tool in (*BUILT_IN_TOOLS.values(), SKILL_TOOL) if not tool.replaceable]
_IMPORT = re.compile(r"^[ \t]*(?:from|import) (?:[^(\n]*\([^)]*|.*)", re.MULTILINE)
_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")


def read_own_tools(folder: SourceFile) -> ToolsByName:
    """Return the tools in `tools/*.py` by name, each with its line number."""
    found: ToolsByName = {}
    without_tools: list[SourceFile] = []
    for path in folder.entries():
        source = folder.at(path)
        if path.suffix == ".py":
            with contextlib.suppress(Invalid):
                before = len(found), len(source.errors)
                _read_module(source, found)
                if before == (len(found), len(source.errors)):
                    without_tools.append(source)
        elif ".py" in path.name.lower() and not is_folder(path):
            source.warn(1, 'Fleet does not read this; the name of a file of tools ends in ".py"')
    imports = _imports(folder) if without_tools else ""
    for source in without_tools:
        if not re.search(rf"\b{re.escape(source.path.stem)}\b", imports):
            source.warn(1, 'this has no tool, and nothing imports it; put "@tool" above a function')
    return found


def _imports(folder: SourceFile) -> str:
    """Return the import statements of the agent's Python files."""
    texts = []
    for path in (*names_in(folder.path).values(), *names_in(folder.path.parent).values()):
        if path.suffix == ".py":
            with contextlib.suppress(Invalid):
                texts.append(replace(folder, path=path, problems=[]).read_text())
    return "\n".join(_IMPORT.findall("\n".join(texts)))


def _read_module(source: SourceFile, found: ToolsByName) -> None:
    module = read_python(source)
    statements = _statements(module)
    aliases = _decorator_aliases(statements)
    for function in statements:
        if not isinstance(function, Definition):
            continue
        for decorator in function.decorator_list:
            called = _dotted(decorator.func if isinstance(decorator, ast.Call) else decorator)
            if called in aliases:
                _check_definition(function, module, source, found)
                options = _options(decorator, source)
                found[function.name] = OwnTool(function.name, source.path, **options), function.lineno
            elif called == "tool":
                source.error(decorator.lineno, 'this is not Fleet\'s decorator; add "from fleet import tool"')


def _statements(module: ast.Module) -> list[ast.AST]:
    """List a module's statements. Unlike `ast.walk` it skips expressions, which are most of a file."""
    found: list[ast.AST] = [module]
    for node in found:
        for block in _BLOCKS:
            found += getattr(node, block, ())
    return found


def _dotted(node: ast.expr) -> str:
    """Return a dotted name such as `fleet.tool`, or an empty string for any other expression."""
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _decorator_aliases(statements: list[ast.AST]) -> set[str]:
    """Return the names that refer to Fleet's `tool` decorator in this module, however it was imported."""
    aliases: set[str] = set()
    for node in statements:
        bound: dict[str, str] = {}
        if isinstance(node, ast.Import):
            bound = {alias.asname or "fleet": alias.name if alias.asname else "fleet" for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names = [ast.alias("tool") if alias.name == "*" else alias for alias in node.names]
            bound = {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in names}
        elif isinstance(node, ast.Assign) and _dotted(node.value) in aliases:
            aliases.update(filter(None, map(_dotted, node.targets)))
        for name, origin in bound.items():
            aliases.update(
                name + full.removeprefix(origin)
                for full in _DECORATORS
                if f"{full}.".startswith(f"{origin}.")
            )
    return aliases


def _check_definition(
    function: Definition, module: ast.Module, source: SourceFile, found: ToolsByName
) -> None:
    name, line = function.name, function.lineno
    if function not in module.body:
        source.error(line, f"the tool {quote(name)} must be a function at the top level of its file")
    if match(name, _RESERVED_NAMES):
        source.error(line, f"{quote(name)} is a built-in tool; give yours another name")
    elif duplicate := match(name, found):
        first, first_line = found[duplicate]
        source.error(
            line, f"{quote(duplicate)} is already a tool, at {first.file.name}:{first_line}; rename one"
        )
    elif not re.fullmatch(r"\w{1,64}", name, re.ASCII):
        source.error(line, "a tool's name is at most 64 ASCII letters, digits and underscores; rename it")
    if not ast.get_docstring(function):
        source.warn(line, f"add a docstring to {quote(name)}; it tells the model what the tool does")


def _options(decorator: ast.expr, source: SourceFile) -> dict[str, Any]:
    options: dict[str, Any] = {"effect": "external"}
    if not isinstance(decorator, ast.Call):
        return options
    if decorator.args:
        source.error(decorator.lineno, 'name each option, as in @tool(effect="read")')
    for keyword in decorator.keywords:
        value = keyword.value.value if isinstance(keyword.value, ast.Constant) else None
        if keyword.arg and keyword.arg not in ("effect", "network"):
            source.error(keyword.lineno, unknown("option", keyword.arg, ("effect", "network")))
        elif keyword.arg is None or value is None:
            source.error(keyword.lineno, "write the option's value out; Fleet reads it without running code")
        elif keyword.arg == "effect" and value not in get_args(Effect):
            source.error(keyword.lineno, unknown("effect", str(value), get_args(Effect)))
        elif keyword.arg == "network" and not isinstance(value, bool):
            source.error(keyword.lineno, '"network" must be True or False')
        else:
            options[keyword.arg] = value
    return options
