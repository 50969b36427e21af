"""Parsers for values that refer to files, globs and Python functions. Python is parsed, never run."""

import ast
import functools
import os
import warnings

from fleet.parsing.layout import names_in
from fleet.parsing.names import nearest, quote, unknown
from fleet.parsing.parsers import TRIMMED, list_of
from fleet.parsing.source import SourceFile
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.checks import FunctionRef


def referenced_file(name: str, node: YamlNode) -> SourceFile:
    """Return the file that a value names. An eval case may also name one in the folder above evals/."""
    base, written = node.source.base, name.replace("\\", "/")
    path = base / written
    if base.name == "evals" and not os.path.isfile(path) and os.path.isfile(base.parent / written):
        path = base.parent / written
    if not os.path.isfile(path):
        meant = "\0" not in name and nearest(
            path.name, [near.name for near in names_in(path.parent).values()]
        )
        advice = f"did you mean {quote(meant)}?" if meant else "add it, or mend the name"
        raise node.error(f"no file {quote(name)} in {node.source.at(node.source.base).label}; {advice}")
    return node.source.at(path)


def read_python(source: SourceFile) -> ast.Module:
    """Parse a Python file, without running it."""
    try:
        return _parse(source.read_bytes())
    except SyntaxError as error:
        raise source.error(error.lineno or 1, f"not valid Python: {error.msg}") from error
    except ValueError as error:
        raise source.error(1, "not valid Python; save the file as UTF-8") from error
    except (RecursionError, MemoryError) as error:
        raise source.error(1, "nested too deeply for Python to read") from error


@functools.lru_cache(maxsize=32)
def _parse(content: bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(content)


def _defined(scope: ast.AST) -> list[str]:
    """Return the names that a module binds."""
    names = []
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.append(node.name)
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.append(node.id)
        else:
            names += _defined(node)
    return names


def _function(text: str, node: YamlNode) -> FunctionRef:
    file, _, name = (word.strip() for word in text.rpartition(":"))
    if not file.endswith(".py") or not name.isidentifier():
        raise node.expected('a file and a function, such as "checks.py:is_polite"')
    source = referenced_file(file, node)
    defined = _defined(read_python(source))
    if name not in defined and "*" not in defined:
        raise node.error(f"{file}: {unknown('function', name, defined)}")
    return FunctionRef(source.path, name)


def _glob(glob: str, node: YamlNode) -> str:
    # Each of these would match nothing, and `unchanged` would then always hold.
    if ", " in glob and "{" not in glob:
        raise node.error(f"{quote(glob)} is read as one glob; write a list, such as [a, b]")
    if glob.startswith("!"):
        raise node.error(f'{quote(glob)} cannot leave files out; list those that count, with no "!"')
    if "\\]" in glob:  # Escaped as for a shell. Any other backslash is Windows' separator.
        glob = glob.replace("\\[", "[").replace("\\]", "]")
    glob = glob.replace("\\", "/")
    if glob.startswith(("/", "~/")) or ".." in glob.split("/"):
        raise node.error(f'{quote(glob)} must be relative to the workspace, such as "src/**"')
    return glob.removeprefix("./") or "**"


FUNCTION = TRIMMED.then(_function)
GLOBS = list_of(TRIMMED.then(_glob), needs="glob")
