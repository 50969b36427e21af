"""Finding the tests that a source file defines, in Python, JavaScript, TypeScript, Go and Rust.

A test is recognised by its opening line, and its end by indentation. Misreading a file is safe: an edit is
then not taken for a mere addition, so the old tests are run.
"""

import difflib
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import PurePosixPath

_TITLE = r"""\(\s*(?P<quote>['"`])(?P<name>(?:\\.|(?!(?P=quote)).)*)"""
_OPENERS = {
    ".py": re.compile(r"(?:async )?def (?P<name>test\w*)"),
    ".go": re.compile(r"func (?P<name>(?:Test|Example|Fuzz)\w*)"),
    ".rs": re.compile(r"(?:#\[.*\] *)?(?:pub )?(?:async )?fn (?P<name>\w+)"),
} | dict.fromkeys(
    (".js", ".jsx", ".cjs", ".mjs", ".ts", ".tsx", ".cts", ".mts"),
    re.compile(rf"(?:await )?(?:it|test)(?:\.(?:skip|todo|concurrent))?{_TITLE}"),
)
_RUST_TEST = re.compile(r"#\[(?:\w+::)*(?:test|rstest|test_case)\b")
_PYTHON_CLASS = re.compile(r"class (\w+)")
_CLOSERS = ("}", ")", "]")
# A line that, added to a test file, cannot make an existing test pass.
_HARMLESS = re.compile(
    r"""[\])},;]*$ | \#(?![!\[]) | // | class\ \w+.*:$ | describe\(.*\{$
    | (?:import|from|use)\ (?!.*(?:\bas\b|\*)) | "[\w./-]+"$
    | assert | self\.assert | expect\( | (?:[\[({'"\d]|pytest\.param).*,$""",
    re.VERBOSE,
)


@dataclass(frozen=True, slots=True)
class Definition:
    """One test in a source file. `name` is the end of the name that its runner reports."""

    name: str
    lines: range
    text: str


@dataclass(frozen=True, slots=True)
class FileEdits:
    """What a change does to the tests in one file.

    `only_adds` means that every old test still checks all that it did. `spares_others` means the same of the
    old tests that are not in `changed`.
    """

    added: tuple[str, ...]
    changed: tuple[str, ...]
    only_adds: bool
    spares_others: bool


def definitions_in(path: str, text: str) -> list[Definition]:
    """Return the tests that a file defines. A file in an unknown language has none."""
    file, lines = PurePosixPath(path), text.splitlines()
    opener, cases = _OPENERS.get(file.suffix), list[Definition]()
    for number, line in enumerate(lines if opener else ()):
        if (cases and number in cases[-1].lines) or not (opener and (found := opener.match(line.strip()))):
            continue
        span = range(_start(lines, number), _end(lines, number))
        body, name = "\n".join(lines[span.start : span.stop]), found["name"]
        if file.suffix == ".py":
            around = (
                each for each in reversed(lines[:number]) if each.strip() and _indent(each) < _indent(line)
            )
            owner = _PYTHON_CLASS.match(next(around, "").strip()) if _indent(line) else None
            if (_indent(line) and not owner) or "fixture" in "".join(lines[span.start : number]):
                continue
            name = f"{file.stem}.{owner[1]}.{name}" if owner else f"{file.stem}.{name}"
        if file.suffix != ".rs" or _RUST_TEST.search(body):
            cases.append(Definition(name, span, body))
    return cases


def edits(path: str, before: str, after: str) -> FileEdits:
    """Compare the tests in two versions of a file."""
    old, new = definitions_in(path, before), definitions_in(path, after)
    names = {case.name for case in old}
    added = [case for case in new if case.name not in names]
    gone = Counter((case.name, case.text) for case in old) - Counter((case.name, case.text) for case in new)
    return FileEdits(
        tuple(case.name for case in added),
        tuple(dict.fromkeys(name for name, _ in gone)),
        not before or _only_gains_harmless_lines(before.splitlines(), lines_outside(added, after)),
        not before or _only_gains_harmless_lines(lines_outside(old, before), lines_outside(new, after)),
    )


def lines_outside(cases: list[Definition], text: str) -> list[str]:
    """Return the lines of a file that are not blank and belong to none of these tests."""
    inside = {number for case in cases for number in case.lines}
    return [line for number, line in enumerate(text.splitlines()) if line.strip() and number not in inside]


def reported_names(case: str, tests: Collection[str]) -> list[str]:
    """Return the names in a runner's report that belong to a test: its own, its parameters' and subtests'."""
    # A method that is inherited runs under the name of another class.
    for name in (case, case.rpartition(".")[2] or case):
        form = re.compile(rf"(?<!\w){re.escape(name)}(?:\[.*\]|/.*| - should panic)?$")
        if found := [test for test in tests if name in test and form.search(test)]:
            return found
    return []


def _only_gains_harmless_lines(old: list[str], new: list[str]) -> bool:
    old, new = ([line.rstrip() for line in lines if line.strip()] for lines in (old, new))
    return all(
        kind == "equal"
        or (kind == "insert" and all(_HARMLESS.match(line.strip()) for line in new[start:stop]))
        for kind, _, _, start, stop in difflib.SequenceMatcher(None, old, new).get_opcodes()
    )


def _start(lines: list[str], opener: int) -> int:
    """Return the first line of the decorators or attributes above a test, which may span several lines."""
    start, depth = opener, _indent(lines[opener])
    for number in reversed(range(opener)):
        line = lines[number].strip()
        if _indent(lines[number]) == depth and line.startswith(("@", "#[")):
            start = number
        elif line and _indent(lines[number]) <= depth and not line.startswith((")", "]")):
            break
    return start


def _end(lines: list[str], opener: int) -> int:
    """Return the number of the line after a test's body."""
    end, depth = opener + 1, _indent(lines[opener])
    for number in range(opener + 1, len(lines)):
        if line := lines[number].strip():
            if _indent(lines[number]) < depth + (not line.startswith(_CLOSERS)):
                break
            end = number + 1
    return end


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
