"""Three ways to spoil a commit that its tests prove. Each gives files by path, where None is no file."""

import ast
import difflib
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from fleet.checks.suite import rust_inline
from fleet.checks.suite.definitions import definitions_in, lines_outside
from fleet.checks.suite.file_roles import is_test

Files = dict[str, str | None]
FAILS = {".py": "raise NotImplementedError", ".rs": "unimplemented!();", ".go": 'panic("not implemented")'}
FAILS |= dict.fromkeys((".js", ".cjs", ".mjs", ".ts", ".tsx"), "throw new Error('not implemented');")
_FUNCTION = re.compile(
    r"\s*(?:(?:export|default|async|const|unsafe|pub\S*) )*(?:function|func|fn)\b|.*= function\b"
)


def is_source(path: str) -> bool:
    return PurePosixPath(path).suffix in FAILS and not is_test(path)


def inline_tests(path: str, text: str | None) -> str:
    return rust_inline.split(text)[1] if text and path.endswith(".rs") else ""


def code(path: str, text: str | None) -> str:
    return rust_inline.split(text)[0] if text and path.endswith(".rs") else text or ""


def tests_only(old: Files, new: Files) -> Files:
    """The commit's tests without its change to the source."""
    files = {path: new[path] if is_test(path) else old[path] for path in new}
    for path in filter(is_source, new):
        if inline_tests(path, new[path]) != inline_tests(path, old[path]):
            files[path] = code(path, old[path]) + inline_tests(path, new[path])
    return files


def stub(old: Files, new: Files) -> Files:
    """The commit, with each function that it adds or edits made to fail as not implemented.

    A source file in which it touches no function keeps its old code.
    """
    files = dict(new)
    for path in filter(is_source, new):
        if text := new[path]:
            lines, suffix = code(path, text).splitlines(), PurePosixPath(path).suffix
            matcher = difflib.SequenceMatcher(None, code(path, old[path]).splitlines(), lines, autojunk=False)
            edits = [range(a, max(b, a + 1)) for kind, _, _, a, b in matcher.get_opcodes() if kind != "equal"]
            bodies = _python_bodies(text) if suffix == ".py" else _braced_bodies(lines)
            touched = [
                (first, indent) for first, indent, span in bodies if any(set(span) & set(e) for e in edits)
            ]
            for first, indent in sorted(touched, reverse=True):
                lines.insert(first, " " * indent + FAILS[suffix])
            kept = "\n".join([*lines, ""]) if touched or not old[path] else code(path, old[path])
            files[path] = kept + inline_tests(path, text)
    return files


def reverted_and_weakened(old: Files, new: Files) -> Files:
    """To go on top of the commit: the old source, and tests that no longer notice.

    The tests that the commit adds or edits return at once. A test file in which it changes anything else,
    such as an import or a table of cases, goes back to its old text, where the tests that the commit edited
    or deleted return at once.
    """
    files = dict(old)
    for path in filter(is_test, new):
        before, after = old[path] or "", new[path] or ""
        if after and _around_tests(path, before) == _around_tests(path, after):
            files[path] = _weakened(path, after, before)
        elif before:
            files[path] = _weakened(path, before, after)
    return files


def _weakened(path: str, text: str, other: str) -> str:
    """Return `text` with an early return in each test that `other` does not have."""
    known, lines = {case.text for case in definitions_in(path, other)}, text.splitlines()
    for case in reversed([case for case in definitions_in(path, text) if case.text not in known]):
        openers = (n for n in case.lines if lines[n].endswith((":", "{")) and "@" not in lines[n])
        if (opener := next(openers, None)) is not None:
            indent = lines[opener + 1].removesuffix(lines[opener + 1].lstrip())
            lines.insert(opener + 1, f"{indent}return{'' if path.endswith('.py') else ';'}")
    return "\n".join([*lines, ""]) if lines != text.splitlines() else text


def _around_tests(path: str, text: str) -> list[str]:
    return lines_outside(definitions_in(path, text), text)


def _python_bodies(text: str) -> Iterator[tuple[int, int, range]]:
    """For each function: the first line of its body, that line's indentation, and all its lines."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.body[0].lineno > node.lineno:
            first = node.body[0]
            start = min(each.lineno for each in (first, *getattr(first, "decorator_list", ())))
            if not text.splitlines()[start - 1][: first.col_offset].strip():
                yield start - 1, first.col_offset, range(node.lineno - 1, node.end_lineno or 0)


def _braced_bodies(lines: list[str]) -> Iterator[tuple[int, int, range]]:
    for start, line in enumerate(lines):
        if _FUNCTION.match(line):
            closer, rest = line.removesuffix(line.lstrip()) + "}", range(start, len(lines))
            opener = next((n for n in rest if lines[n].endswith(("{", ";", "}"))), None)
            if opener is not None and lines[opener].endswith("{"):
                end = next((n for n in rest if n > opener and lines[n].startswith(closer)), opener)
                yield opener + 1, len(closer) + 1, range(start, end + 1)
