"""A scorecard as JUnit XML: a suite for each row."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fleet.evals.scorecard.results import CaseResult, Scorecard, ScorecardRow
from fleet.reports.text import one_line, printable

_TAGS = {"failed": "failure", "errored": "error", "skipped": "skipped"}
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
# XML has no way to write these two, even escaped.
_NOT_CHARACTERS = {0xFFFE: "\\ufffe", 0xFFFF: "\\uffff"}


def card_junit(card: Scorecard) -> str:
    suites = Element("testsuites", name="scorecard")
    for row in card.rows:
        suite = SubElement(suites, "testsuite", name=_text(row.agent), timestamp=card.generated_at)
        for case in _cases_of(row):
            _add_case(suite, row.agent, case)
    for group in (suites, *suites):
        for name, tag in _COUNTS.items():
            group.set(name, str(len(group.findall(f".//{tag}"))))
        group.set("time", f"{sum(float(case.attrib['time']) for case in group.iter('testcase')):.3f}")
    indent(suites)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(suites, encoding="unicode")}\n'


def _cases_of(row: ScorecardRow) -> tuple[CaseResult, ...]:
    """Return the row's cases. JUnit readers see only cases, so a red row with no red case is given one."""
    if row.red and not any(case.red for case in row.cases):
        return *row.cases, CaseResult("(row)", "errored", "live", detail=row.fault)
    return row.cases


def _add_case(suite: Element, agent: str, case: CaseResult) -> None:
    test = SubElement(
        suite, "testcase", classname=_text(agent), name=_text(case.name), time=f"{case.seconds:.3f}"
    )
    properties = SubElement(test, "properties")
    for name, value in (("mode", case.mode), ("trials", case.trials), ("passes", case.passes)):
        SubElement(properties, "property", name=name, value=str(value))
    if tag := _TAGS.get(case.verdict):
        detail = _text(case.detail or case.verdict)
        SubElement(test, tag, message=one_line(detail, 400)).text = detail
    if case.red and case.output:
        SubElement(test, "system-out").text = _text(case.output)


def _text(text: str) -> str:
    return printable(text).translate(_NOT_CHARACTERS)
