"""Reading JUnit XML, as test runners of many languages write it."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from fleet.evals.adapters.report import UnreadableReport, case, disagreement
from fleet.evals.scorecard.results import CaseResult, CaseVerdict

_NO_XML = "no parseable JUnit XML"
_SUITE = re.compile(r"<testsuites?[\s/>]")
# Runners leave colour codes and other control characters in messages, which XML forbids even as character
# references. Joined files repeat the declaration.
_STRAY = re.compile(
    r"(?:\x1b|&#0*27;|&#x0*1[bB];)\[[\d;]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
    r"|&#0*(?:[0-8]|1[124-9]|2\d|3[01]);|&#x0*(?i:[0-8bcef]|1[\da-f]);|<\?xml [^<>]*\?>"
)
# The first of these child elements that a test case has decides its verdict.
_VERDICTS: dict[str, CaseVerdict] = {"error": "errored", "failure": "failed", "skipped": "skipped"}


def read_junit(text: str) -> list[CaseResult]:
    reports = _parse(text)
    for suite in (*reports, *reports.iterfind("*/testsuite")):
        _require_totals(suite)
    return [_case(test) for test in reports.iter("testcase")]


def _parse(text: str) -> Element:
    """Return the suites under one root. The parser never sees a DOCTYPE, so it can expand no entity."""
    if (first := _SUITE.search(text)) is None:
        raise UnreadableReport(_NO_XML)
    if "<!DOCTYPE" in text[: first.start()]:
        raise UnreadableReport(f"{_NO_XML}: a report may not have a DOCTYPE or declare entities")
    ends = [text.rindex(tag) + len(tag) for tag in ("</testsuites>", "</testsuite>") if tag in text]
    end = max(ends, default=len(text))
    if _SUITE.search(text, end):
        # A later report is empty or truncated. Parse it too, so that it is not ignored as a log line.
        end = len(text)
    try:
        return ElementTree.fromstring(f"<reports>{_STRAY.sub('', text[first.start() : end])}</reports>")
    except ElementTree.ParseError as error:
        raise UnreadableReport(f"{_NO_XML}: {str(error).partition(':')[0]}") from None


def _require_totals(suite: Element) -> None:
    """Raise if a suite states more failures or errors than it lists.

    Runners count subtests and reruns in different ways, so any other mismatch is allowed.
    """
    listed = sum(child.tag in ("failure", "error") for test in suite.iter("testcase") for child in test)
    for name in ("failures", "errors"):
        stated = suite.get(name, "").strip()
        if re.fullmatch("[0-9]{1,12}", stated) and int(stated) > listed:
            raise disagreement(name, int(stated), listed)


def _case(test: Element) -> CaseResult:
    # Some runners give the same text as both.
    parts = dict.fromkeys(test.get(key, "").strip() for key in ("classname", "name"))
    name = ".".join(filter(None, parts))
    for tag, verdict in _VERDICTS.items():
        if (found := test.find(tag)) is not None:
            return case(name, verdict, found.get("message") or found.text)
    return case(name, "skipped" if test.get("status") in ("notrun", "disabled") else "passed", None)
