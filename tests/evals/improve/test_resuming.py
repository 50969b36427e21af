"""`fleet improve` after a kill, an outage or the end of its budget."""

import os
import re
import signal
from collections import Counter

from tests.support.evals import give
from tests.support.files import write
from tests.support.killing import begin
from tests.support.labeller import (
    RULE,
    SEED,
    Labeller,
    follows_the_rule,
    is_proposer,
    number_in,
    numbered_cases,
)
from tests.support.outside import until
from tests.support.server import HANG, Http, call


def test_the_same_command_goes_on_after_kills_and_repeats_no_answered_call(team):
    labeller, answered, stops = Labeller(team), Counter(), []
    team.settings(concurrency=1)
    team.agent("labeller", tools=["glob"], rubric={"checks": [{"max_words": 3}]})
    write(labeller.folder, {"instructions.md": SEED})

    def answer(seen):
        # The first stops are in the middle of a trial in the search, and the last in the held-out test.
        if seen.turn and seen.system == RULE and stops and len(labeller.requests) > stops[0]:
            stops.pop(0)
            return HANG
        answered[seen.system, number_in(seen), seen.turn] += 1
        return follows_the_rule(seen) if seen.turn else [call("glob", pattern="*")]

    labeller.answer = answer
    for after, how, code in (
        (0, signal.SIGKILL, -signal.SIGKILL),
        (0, signal.SIGTERM, 130),
        (140, signal.SIGINT, 130),
    ):
        stops.append(after)
        with begin(team, "improve", "labeller") as command:
            until(lambda: not stops)
            os.kill(command.process.pid, how)
            command.process.join(60)
            assert command.process.exitcode == code

    report = labeller.improve("--json").json

    assert report["kept"] and set(answered.values()) == {1}
    assert sum(map(is_proposer, labeller.requests)) == 1
    assert report["usage"]["calls"] == len(answered) + 1
    stored = {path.name for path in team.home.glob("state/improve/labeller/*/*")}
    assert stored - {"lock"} == {"journal.jsonl", "instructions.patch"}


def test_the_budget_holds_and_a_larger_one_goes_on_without_reopening_the_choice(team):
    labeller = Labeller(team)

    def improve(tokens):
        ran = labeller.improve("--budget", f"tokens={tokens}", "--json")
        usage = ran.json["usage"]
        assert usage["calls"] == len(labeller.requests)
        assert usage["input_tokens"] + usage["output_tokens"] < tokens + 400  # One call may cross the line.
        return ran.json

    assert improve(200)["outcome"] == "budget"
    # There is room for more of the search, but then not for the test, so the search does not spend it.
    report = improve(2000)
    assert report["outcome"] == "budget" and "still test the held-out cases" in report["stopped"]
    assert [each["kind"] for each in report["candidates"]] == ["current"]

    # The held-out cases turn out to cost far more than the search could know.
    held_out = {int(name.removeprefix("number-")) for name in report["held_out"]}
    labeller.answer = lambda seen: follows_the_rule(seen) + " " * 1200 * (number_in(seen) in held_out)
    report = improve(16_000)
    assert (report["outcome"], report["winner"], report["after"]) == ("budget", "rewrite", None)

    calls = len(labeller.requests)
    assert improve(100_000)["kept"]
    assert {number_in(seen) for seen in labeller.requests[calls:]} <= held_out


def test_the_budget_that_a_stopped_search_names_is_enough_to_finish(team):
    labeller = Labeller(team)

    (enough,) = re.findall(r"longest search .* (tokens=\d+)", labeller.improve("--budget", "tokens=2000").out)

    report = labeller.improve("--budget", enough, "--json").json
    assert (report["kept"], report["stopped"]) == (True, None)


def test_an_outage_or_a_broken_check_is_never_scored(team):
    labeller, mended = Labeller(team), team.workspace / "mended"
    check = f"import os\n\n\ndef ready(output):\n    return bool(os.stat({str(mended)!r}))\n"
    write(labeller.folder, {"evals/checks.py": check})
    cases = numbered_cases(40)
    for each in cases:
        each["expect"].append({"python": "checks.py:ready"})
    give(team, "labeller", *cases)

    ran = labeller.improve()
    assert ran.code == 2 and "No case of labeller can be measured" in ran.err

    mended.touch()
    labeller.answer = lambda seen: Http(401) if seen.system == RULE else "even"
    ran = labeller.improve()
    assert ran.code == 2 and "could not be measured" in ran.err

    labeller.answer = follows_the_rule
    report = labeller.improve("--json").json
    assert (report["kept"], report["after"]["pass_rate"], report["before"]["errored"]) == (True, 1, 0)
