"""A change that the tests alone cannot accept, and the person who decides it, through the real command."""

import pytest

import fleet
from tests.runtime.test_approvals import on_a_terminal
from tests.support.files import write
from tests.support.server import call
from tests.support.team import endings, part, plan, scores, tagged, turns

FEE = "def fee(): return 5\n"
TESTS = """\
import fee, unittest
class Fee(unittest.TestCase):
    def test_fee(self):
        self.assertEqual(fee.fee(), 5)
"""
ASK = {"tests_pass": {"command": "auto", "on_doubt": "ask"}}
RUBRIC = {"criteria": {"right": "It is right."}, "checks": [ASK]}
NAME = "test_fee.Fee.test_fee"
RAISE = [
    call("write_file", path="fee.py", content=FEE.replace("5", "7")),
    call("write_file", path="test_fee.py", content=TESTS.replace("5", "7")),
]


@pytest.fixture
def shop(team):
    write(team.workspace, {"fee.py": FEE, "test_fee.py": TESTS})
    team.agent("coder", turns(RAISE, "Raised."), tools=["write_file"], rubric=RUBRIC)
    return team


def landed(team):
    return "7" in (team.workspace / "fee.py").read_text()


def test_a_doubtful_change_is_graded_then_waits_and_a_yes_lands_it_with_no_model_call(shop, tmp_path):
    ran = shop.run("--agent", "coder")
    [approval], [waiting] = ran.json["approvals"], ran.json["parts"]
    assert (ran.code, approval["tool"], landed(shop)) == (3, "tests_pass", False)
    assert waiting["proof"] == {"proven_by": [NAME], "still_failing": [], "changed_tests": [NAME]}
    [graded] = shop.seen("eval-grader")
    for diff in (approval["arguments"]["diff"], tagged(graded, "changed_tests")):
        assert "+        self.assertEqual(fee.fee(), 7)" in diff and "def fee" not in diff
    assert f"Proven by {NAME}." in tagged(graded, "proof")
    assert "\n    -        self.assertEqual(fee.fee(), 5)\n" in shop.fleet("approve", approval["id"]).out

    calls, resumed = len(shop.server.seen), shop.fleet("resume")
    assert (resumed.code, landed(shop), len(shop.server.seen)) == (0, True, calls)
    shop.fleet("show", "--html", str(tmp_path / "run.html"))
    assert f"Proven by {NAME}." in (tmp_path / "run.html").read_text()
    assert f"Tests: Proven by {NAME}." in resumed.out.replace("\\", "")


def test_a_no_on_the_terminal_gives_its_reason_to_the_next_attempt(shop):
    with on_a_terminal(shop, "run", "Raise it.", "--agent", "coder") as (process, reply):
        assert "wants to land a change" in reply("n")
        reply("The fee stays at five")
        assert not landed(shop)
        reply("y")
        assert process.wait() == 0
    assert landed(shop) and "The fee stays at five" in shop.seen("coder")[-1].text


def test_a_refused_change_is_parked_as_denied_and_a_retry_can_approve_it(shop):
    shop.agent("coder", tools=["write_file"], rubric=RUBRIC, limits={"attempts": 1})
    home = fleet.load_home(shop.home)
    report = home.run("Raise it.", agent="coder", workspace=shop.workspace)
    home.deny(report.approvals[0].id)
    assert (home.resume().parts[0].reason, landed(shop)) == ("denied", False)
    assert shop.fleet("parked", "retry", "--all", "--approve", "tests_pass").code == 0 and landed(shop)


def test_nobody_is_asked_about_a_change_that_the_grader_fails(shop):
    shop.agent("coder", tools=["write_file"], rubric=RUBRIC, limits={"attempts": 1})
    shop.scripts["eval-grader"] = lambda seen: scores(seen, 1)
    report = shop.run("--agent", "coder", "--approve", "tests_pass").json
    assert (endings(report), report["approvals"], landed(shop)) == ({"a": "failed_grading"}, [], False)


def test_the_plain_form_refuses_and_has_nothing_to_approve(shop):
    shop.agent("coder", tools=["write_file"], rubric={"checks": ["tests_pass"]}, limits={"attempts": 1})
    assert endings(shop.run("--agent", "coder").json) == {"a": "failed_grading"}
    assert 'has a tool "tests_pass"' in shop.run("--agent", "coder", "--approve", "tests_pass").err


def test_with_must_fix_a_change_that_fixes_nothing_is_retried_and_other_doubts_still_wait(shop):
    rubric = {**RUBRIC, "checks": [{"tests_pass": {"on_doubt": "ask", "must_fix": True}}]}
    wrong = [call("write_file", path="fee.py", content=FEE.replace("5", "6"))]
    write(shop.workspace, {"fee.py": FEE.replace("5", "4")})
    shop.agent("fixer", turns(wrong, "Fixed."), tools=["write_file"], rubric=rubric, limits={"attempts": 2})
    shop.agent("raiser", turns(RAISE, "Raised."), tools=["write_file"], rubric=rubric)

    ran = shop.run("--agent", "fixer")

    assert (ran.code, endings(ran.json), shop.seen("eval-grader")) == (1, {"a": "failed_grading"}, [])
    assert f"these still fail: {NAME}" in shop.seen("fixer")[-1].text
    write(shop.workspace, {"fee.py": FEE})
    assert shop.run("--agent", "raiser").code == 3


def test_a_nested_change_is_asked_about_once_and_lands_in_a_workspace_that_has_moved_on(shop):
    shop.agent("manager", plan(part("x", "coder", "Raise it.")), subagents=["coder"], rubric=RUBRIC)
    [approval] = shop.run("--agent", "manager").json["approvals"]
    write(shop.workspace, {"notes.txt": "Written meanwhile."})
    shop.fleet("approve", approval["id"])
    assert (approval["part"], shop.fleet("resume").code, landed(shop)) == ("a/x", 0, True)
    assert len(shop.seen("coder")) == 2


def test_a_doubt_in_a_graphs_check_node_reaches_a_person(shop):
    graph = """\
state: {said: {}}
start: code
output: "{{ said }}"
nodes:
  code: {agent: coder, writes: said, next: verify}
  verify: {check: [{tests_pass: {on_doubt: ask}}], next: end}
"""
    shop.agent("flow", subagents=["coder"], files={"graph.yaml": graph})
    [approval] = shop.run("--agent", "flow").json["approvals"]
    assert (approval["agent"], approval["tool"], landed(shop)) == ("flow", "tests_pass", False)
    shop.fleet("approve", approval["id"])
    assert shop.fleet("resume").code == 0 and landed(shop)


def test_in_an_eval_a_doubt_passes_only_where_the_case_approves_it(shop):
    cases = """\
- {name: waits, input: x, files: fixtures/shop, expect: [{status: waiting}]}
- {name: unapproved, input: x, files: fixtures/shop, expect: [{tests_pass: {on_doubt: ask}}]}
- {name: approved, input: x, files: fixtures/shop, approve: [tests_pass], expect: [{status: done}, graded]}
"""
    files = {"cases.yaml": cases, "fixtures/shop/fee.py": FEE, "fixtures/shop/test_fee.py": TESTS}
    write(shop.home / "agents/coder/evals", files)
    marks = {case.name: case.verdict for case in fleet.load_home(shop.home).score("coder").cases}
    assert marks == {"waits": "passed", "unapproved": "failed", "approved": "passed"}
