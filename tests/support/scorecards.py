"""Scorecards in few words."""

from hypothesis import strategies as st

from fleet.evals.scorecard.results import CaseResult, Scorecard, ScorecardRow


def case(name, verdict="passed", mode="live", **more):
    return CaseResult(name, verdict, mode, passes=int(verdict == "passed"), **more)


def tried(name, passes, trials=5):
    return CaseResult(name, "passed" if passes == trials else "failed", "live", trials, passes)


def row(agent="bot", **verdicts):
    return ScorecardRow(agent, tuple(case(name, verdict) for name, verdict in verdicts.items()))


def card(*rows):
    return Scorecard("2026-07-21T10:28:28Z", rows)


def cards(names=None):
    names = st.sampled_from("abc") if names is None else names
    verdicts = st.sampled_from(["passed", "failed", "skipped", "errored"])
    cases = st.lists(st.builds(case, names, verdicts, detail=st.none() | names), max_size=4).map(tuple)
    rows = st.builds(ScorecardRow, names, cases, error=st.none() | names)
    return st.lists(rows, min_size=1, max_size=3, unique_by=lambda each: each.agent).map(lambda r: card(*r))
