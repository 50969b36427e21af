"""Loading eval cases from their YAML files."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fleet.checks.built_in.hidden_tests import COMMIT, HiddenTests
from fleet.checks.loading import checks
from fleet.config.script import Script, script_parser
from fleet.config.settings import VARS
from fleet.parsing.layout import is_folder, names_in, standard_name
from fleet.parsing.names import fold, quote
from fleet.parsing.parsers import (
    TEXT,
    TRIMMED,
    VERBATIM,
    Parser,
    as_boolean,
    entries,
    list_of,
    mapping_of,
    members,
    name_of,
    names_of,
    optional,
    record,
    refused,
)
from fleet.parsing.source import Invalid, SourceFile
from fleet.parsing.yaml_nodes import YamlNode, read_yaml
from fleet.types.checks import TESTS_PASS, Check

NOT_CASES = ("adapter.yaml", "fixtures", "recordings")
_MOST_BAD_ROWS = 20
# Control codes, line breaks, and the marks that reorder text.
_UNPRINTABLE = re.compile("[\\x00-\\x1f\\x7f-\\x9f\\u2028-\\u202e\\u2066-\\u2069\\ud800-\\udfff]")
_MEANT_AS_CASES = re.compile(r".*\.(ya?ml\.txt|yam|ymal|yamll|jsonl)|(cases?|evals?)(\.(json|txt|csv))?")


@dataclass(frozen=True, slots=True)
class GradingSample:
    """An output and criteria, in a case that tests the grader. The task is the case's input."""

    output: str
    criteria: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Checkout:
    """A case's workspace by reference: the folder of a project, as it was at a commit.

    A case made from a parked item has `files` too, which replace the project's, and its run's `test` command.
    """

    project: Path
    commit: str
    test: str | None = None


@dataclass(frozen=True, slots=True)
class Case:
    """One eval case. `error` is set if the case has a name but is invalid, and says why.

    `rows` is the data file, if the case was made from one of its rows.
    """

    name: str
    file: Path
    line: int
    input: str = ""
    expect: tuple[Check, ...] = ()
    prefer: tuple[Check, ...] = ()
    files: Path | None = None
    skip: str | None = None
    tags: tuple[str, ...] = ()
    vars: Mapping[str, Any] = field(default_factory=dict)
    script: Script | None = None
    stubs: Mapping[str, str] = field(default_factory=dict)
    approve: tuple[str, ...] = ()
    grade: GradingSample | None = None
    error: str | None = None
    rows: Path | None = None
    checkout: Checkout | None = None


def _name(name: str, node: YamlNode) -> str:
    if len(name) > 200 or _UNPRINTABLE.search(name):
        raise node.expected("one line of at most 200 characters")
    return name


def _fixture(name: str, node: YamlNode) -> Path:
    for base in (node.source.base, node.source.path.parent):
        if is_folder(path := base / name.replace("\\", "/")):
            return path
    raise node.error(f"no folder {quote(name)} in {node.source.at(node.source.base).label}; add it")


def _checkout(fields: dict[str, Any], node: YamlNode) -> Checkout:
    # A folder or a commit that is missing errors the case when it runs, and leaves the others alone.
    folder = node.source.home / fields.get("project", ".").replace("\\", "/")
    return Checkout(Path(os.path.normpath(folder)), fields["commit"])


def _skip(reason: str, _: YamlNode) -> str | None:
    if (flag := as_boolean(reason)) is None:
        return reason
    return "skipped" if flag else None


def _sample(fields: dict[str, Any], node: YamlNode) -> GradingSample:
    if not fields["criteria"]:
        raise node.error('give at least one of "criteria", as "name: what must be true"')
    return GradingSample(**fields)


def _stubs(tool: Parser[str]) -> Parser[dict[str, str]]:
    return Parser(
        lambda node: {tool.read(text.key or text): VERBATIM.read(text) for _, text in entries(node)},
        mapping_of(VERBATIM).schema,
    )


_NAME = TRIMMED.then(_name)
_CHECKOUT = record(
    {
        "project": TRIMMED.about("The project's folder, from the home. Default: the home."),
        "commit": COMMIT.about("The commit whose files the agent starts with."),
    },
    required=("commit",),
).then(_checkout)
_SAMPLE = record({"output": VERBATIM, "criteria": mapping_of(TRIMMED)}, required=("output", "criteria"))


def case_parser(
    owner: str, tools: Collection[str], agents: Collection[str], *, of_grader: bool
) -> Parser[dict[str, Any]]:
    """Return the parser of one case of the agent `owner`."""
    listed, tool = checks(tools, agents, in_eval=True), name_of("tool", tools)
    grade: Parser[Any] = refused('only a case of the grader has "grade"; did you mean the check "graded"?')
    if of_grader:
        grade = _SAMPLE.then(_sample).about("In a case of the grader: an output, and criteria to score.")
    return record(
        {
            "name": _NAME.about("Unique among the agent's cases."),
            # `read_cases` takes this key out, so it is here for editors and for "did you mean".
            "rows": TRIMMED.about(
                "A CSV or JSON Lines file. Each row is a case, with {{ column }} filled in."
            ),
            "input": TEXT.about("The task, or for an orchestrator the goal."),
            "expect": listed.about("The case passes when all of these hold."),
            "prefer": listed.about("A miss here does not fail the case, and counts as scored."),
            "files": optional(TRIMMED.then(_fixture)).about("A folder, copied to a fresh workspace."),
            "checkout": _CHECKOUT.about("In place of files: a project as it was at a commit."),
            "skip": optional(TRIMMED.then(_skip)).about("Why the case is not run."),
            "tags": names_of(TRIMMED).about("For --tag."),
            "vars": VARS.about("Laid over vars from fleet.yaml."),
            "script": script_parser(owner, agents).about("The model's turns, by agent where several speak."),
            "stubs": _stubs(tool).about("Tools that are not run, and the text that each returns."),
            "approve": names_of(name_of("tool", [*tools, TESTS_PASS])).about(
                "Tools with the mode ask that really run, and tests_pass for a change that is in doubt."
            ),
            "grade": grade,
        },
        required=("name", "input"),
    )


def case_file_parser(tools: Collection[str]) -> Parser[Any]:
    """Return the parser of a case or a list of cases, for the editors' schema.

    The schema of a case is long, so it is written once and referred to.
    """
    case = case_parser("", tools, (), of_grader=True)
    keys, checks_at = case.schema["properties"], "#/definitions/case/properties/expect"
    prefer = {"description": keys["prefer"]["description"], "allOf": [{"$ref": checks_at}]}
    file = list_of(Parser(case.read, {"$ref": "#/definitions/case"}))
    written = {
        **case.schema,
        "properties": {**keys, "prefer": prefer},
        "required": ["name", "input", "expect"],
    }
    return Parser(file.read, {**file.schema, "definitions": {"case": written}})


def read_cases(folder: SourceFile, parser: Parser[dict[str, Any]]) -> tuple[Case, ...]:
    """Return the cases in and below a folder. Problems are recorded on `folder`."""
    cases: dict[str, Case] = {}
    files = list(_files_below(folder))
    for source in files:
        if not standard_name(source.path).endswith(".yaml"):
            continue
        with contextlib.suppress(Invalid):
            document = read_yaml(source)
            for node in [] if document.is_null else members(document):
                for case in _read_entry(node, parser):
                    if (first := cases.setdefault(fold(case.name), case)) is not case:
                        place = f"{folder.at(first.file).label}:{first.line}"
                        node.error(f"{quote(case.name)} already names the case at {place}; rename one")
    opened = set(map(os.path.normpath, folder.opened))
    for source in files:
        if _MEANT_AS_CASES.fullmatch(standard_name(source.path)) and str(source.path) not in opened:
            source.warn(
                1,
                'Fleet does not read this; cases are YAML, in a file that ends in ".yaml", '
                'and may name a data file under "rows"',
            )
    return tuple(cases.values())


def warn_of_unread(folder: SourceFile, advice: str) -> None:
    """Warn of YAML files that look like cases, in a folder from which no cases are read."""
    for name, path in names_in(folder.path).items():
        if name.endswith(".yaml") and not name.startswith((".", "_")):
            with contextlib.suppress(Invalid):
                text = replace(folder, path=path, problems=[]).read_text()
                if re.search(r"^[ -]*input:", text, re.M) and re.search(r"^[ -]*expect:", text, re.M):
                    folder.at(path).warn(1, f"these cases are not run; {advice}")


def _files_below(folder: SourceFile) -> Iterator[SourceFile]:
    for path in folder.entries():
        name = standard_name(path)
        if name in NOT_CASES:
            continue
        if name.endswith(".yaml") or not is_folder(path):
            yield folder.at(path)
        elif not os.path.islink(path):
            yield from _files_below(folder.at(path))


def _read_entry(node: YamlNode, parser: Parser[dict[str, Any]]) -> list[Case]:
    """Return the cases that one entry of a file stands for."""
    if not (isinstance(node.value, dict) and "rows" in map(fold, node.value)):
        return [case] if (case := _read_case(node, parser)) else []
    problems, cases = node.source.problems, []
    before = len(problems)
    with contextlib.suppress(Invalid):
        cases = _read_rows(node, parser)
    # pytest shows a file's own errors and its cases' errors, and one in a data file may be neither.
    reported = {case.error for case in cases}
    for problem in problems[before:]:
        if not problem.warning and problem.file != node.source.label and str(problem) not in reported:
            name = f"{node.source.path.name}:{node.line}"
            return [*cases, Case(name, node.source.path, node.line, error=str(problem))]
    return cases


def _read_rows(node: YamlNode, parser: Parser[dict[str, Any]]) -> list[Case]:
    from fleet.config.case_rows import read_table

    table, bad = read_table(node), 0
    cases: dict[str, tuple[Case, int]] = {}
    for row in table.rows:
        if bad == _MOST_BAD_ROWS:
            node.error(f"{bad} rows are wrong, so the rest of {table.data.label} was not read")
            break
        case = None
        with contextlib.suppress(Invalid):
            case = _read_case(table.case(row), parser)
        bad += case is None or case.error is not None
        if case is None:
            continue
        first, line = cases.setdefault(fold(case.name), (case, row.line))
        if first is case or case.error or first.error:
            continue
        if first == case:
            table.data.warn(row.line, f"this row repeats line {line}, and counts once; remove it")
        else:
            same = "task" if table.task_columns else f"name, {quote(case.name)},"
            table.data.error(row.line, f"this row has the same {same} as line {line} but differs; keep one")
            bad += 1
    return [replace(case, rows=table.data.path) for case, _ in cases.values()]


def _read_case(node: YamlNode, parser: Parser[dict[str, Any]]) -> Case | None:
    problems, fields = node.source.problems, {}
    before = len(problems)
    with contextlib.suppress(Invalid):
        fields = parser.read(node)
    errors = [problem for problem in problems[before:] if not problem.warning]
    if not errors and (mistake := _mistake(fields)):
        node.error(mistake)
        errors = problems[-1:]
    if not errors:
        return Case(file=node.source.path, line=node.line, **fields)
    if "name" not in fields:
        return None
    return Case(
        fields["name"], node.source.path, node.line, tags=fields.get("tags", ()), error=str(errors[0])
    )


def _mistake(fields: dict[str, Any]) -> str | None:
    """Return what is wrong with a case whose keys are each valid."""
    if not fields.get("expect"):
        return 'this case would pass whatever happened; add a check under "expect"'
    if fields.get("files") and "checkout" in fields:
        return 'a case has "files" or "checkout", not both'
    values = (check.value for check in (*fields["expect"], *fields.get("prefer", ())))
    if "checkout" not in fields and any(isinstance(value, HiddenTests) for value in values):
        return '"hidden_tests" needs the commit to start from; add "checkout"'
    return None
