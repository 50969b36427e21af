"""The project's test command and environment through the commands: settings, set-up errors and the doctor."""

import os
import re
import venv

import pytest

import fleet
from fleet.config import load_home
from fleet.evals.scorecard.capabilities import capabilities, wider_capabilities
from fleet.workspace.sandbox.backends import NoSandbox, sandbox_name
from tests.support.files import write
from tests.support.server import call
from tests.support.team import endings, part, turns

UNITTEST = "import unittest\n{}\nclass T(unittest.TestCase):\n    def test_n(self): assert calc.N == 2\n"
BROKEN = {"calc.py": "N = 1\n", "test_calc.py": UNITTEST.format("import calc")}
CHECK = "grep -q 2 calc.py"


@pytest.fixture(autouse=True)
def coder(team):
    script = turns([call("write_file", path="calc.py", content="N = 2\n")], "done")
    team.agent("coder", script, tools=["write_file"], rubric={"checks": ["tests_pass"]})
    write(team.workspace, BROKEN)


def findings(ran):
    found = (each for each in ran.json["findings"] if each["area"] == "project")
    return {each["name"]: (each["status"], " ".join(each["details"])) for each in found}


def test_a_suite_that_cannot_start_costs_nothing_and_the_run_goes_on_with_another_command(team):
    team.settings(project={"test": "no-such-runner --all"})
    ran = team.fleet("run", "Mend it.", "--agent", "coder")
    assert ran.code == 2 and "`no-such-runner --all` cannot start" in ran.err and "was not found" in ran.err
    assert len(re.findall(r"fleet resume \d", ran.err)) == 1
    assert not team.server.seen and not team.fleet("parked", "--json").json["items"]
    assert "other-runner was not found" in team.fleet("resume", "--test", "other-runner").err
    assert "other-runner was not found" in team.fleet("resume").err
    report = fleet.load_home(team.home).resume(test=CHECK)
    assert (report.status, report.parts[0].attempts) == ("done", 1)


def test_a_broken_suite_stops_only_a_goal_that_reaches_a_coder(team):
    team.plans(part("a", "writer", "Write."), subagents=["writer", "coder"])
    assert endings(team.run("--test", "no-such-runner").json) == {"a": "accepted"}
    team.plans(part("a", "coder", "Mend it."))
    assert team.run("--test", "no-such-runner").code == 2 and not team.seen("coder")


def test_a_broken_suite_stops_a_plan_before_its_first_part_and_the_resume_keeps_the_plan(team):
    team.plans(part("a", "writer", "Write."), part("b", "coder", "Mend it.", "a"))
    assert team.run("--test", "no-such-runner").code == 2
    assert team.server.seen == team.seen("orchestrator")
    assert endings(team.fleet("resume", "--json", "--test", CHECK).json) == {"a": "accepted", "b": "accepted"}
    assert sum("Split the goal" in seen.text for seen in team.server.seen) == 1


def test_an_earlier_part_may_write_what_the_suite_lacks(team):
    team.agent(
        "writer", turns([call("write_file", path="check.sh", content=CHECK)], "ok"), tools=["write_file"]
    )
    write(team.workspace, {"check.sh": "no-such-runner"})
    team.plans(part("a", "writer", "Write."), part("b", "coder", "Mend it.", "a"))
    assert endings(team.run("--test", "sh check.sh").json) == {"a": "accepted", "b": "accepted"}


@pytest.mark.parametrize("parts", [1, 2])
def test_a_resume_sees_a_set_up_error_that_was_mended_in_the_projects_files(team, parts):
    write(team.workspace, {"check.sh": "no-such-runner"})
    team.plans(*[part("a", "coder", "Mend it."), part("b", "writer", "Write.")][:parts])
    assert team.run("--test", "sh check.sh").code == 2
    write(team.workspace, {"check.sh": CHECK})
    assert team.fleet("resume").code == 0


def test_a_suite_that_cannot_import_what_the_task_adds_has_started(team):
    (team.workspace / "calc.py").unlink()
    write(team.workspace, {"pyproject.toml": '[project]\nname = "calc"\nkeywords = ["calc"]\n'})
    assert endings(team.run("--agent", "coder").json) == {"a": "accepted"}


@pytest.mark.parametrize("module", ["calc.py", "src/calc.py"])
def test_a_command_that_cannot_import_the_projects_own_module_is_a_set_up_error(team, module):
    (team.workspace / "calc.py").unlink()
    write(team.workspace, {module: "N = 1\n"})
    ran = team.run("--agent", "coder", "--test", "python3 -I test_calc.py")
    assert ran.code == 2 and "own package calc is not installed" in ran.err and not team.server.seen
    assert ("`python -m`" in ran.err) == (module == "calc.py")


def test_a_refusal_names_the_broken_test_as_it_happens_and_tells_it_from_one_that_was_red(team):
    tests = "import unittest, calc\nclass T(unittest.TestCase):\n"
    tests += "    def test_red(self): assert False\n    def test_one(self): assert calc.N == 1\n"
    write(team.workspace, {"test_calc.py": tests})
    team.agent("coder", limits={"attempts": 2})
    ran = team.fleet("run", "Mend it.", "--agent", "coder")
    assert re.search(r"did not pass: Failed: tests_pass\. these tests newly fail: \S*test_one", ran.err)
    told = team.seen("coder")[-1].text
    assert "as before the change, these still fail" in told and "no new one proves" not in told


def test_a_missing_dependency_is_a_set_up_error_unless_the_task_is_about_it(team):
    write(team.workspace, {"calc.py": "import leftpad\n", "requirements.txt": "left-over\nPyLeftpad>=1\n"})
    assert "dependency leftpad is not installed" in team.run("--agent", "coder").err
    assert endings(team.run("--agent", "coder", goal="Do without leftpad.").json) == {"a": "accepted"}


@pytest.mark.heavy
def test_the_active_environment_is_used_by_the_doctor_and_the_gate(team, tmp_path):
    venv.create(active := tmp_path / "active", symlinks=True)
    write(next(active.glob("lib/*/site-packages")), {"leftpad.py": ""})
    write(
        team.workspace,
        {"test_calc.py": UNITTEST.format("import calc, leftpad"), "requirements.txt": "leftpad"},
    )
    env = {"VIRTUAL_ENV": str(active), "PATH": f"{active}/bin:{os.environ['PATH']}"}
    assert team.fleet("doctor").code == 1
    [(status, details)] = findings(team.fleet("doctor", "--json", env=env)).values()
    assert status == "note" and "0 passed, 1 failed" in details and str(active) in details
    assert endings(team.run("--agent", "coder", env=env).json) == {"a": "accepted"}
    assert (
        "runner pytest is not installed" in team.run("--agent=coder", "--test=python -m pytest", env=env).err
    )


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("command", "cause", "remedy"),
    [
        ("python -c 'import os; os.environ[\"DB_URL\"]'", "variable DB_URL", {"env": ["DB_URL"]}),
        ("python -c 'open(\"../sets/a\")'", "sets/a is not in the sandbox", {"read": ["../sets"]}),
        ("python -c 'open(\"build/b\")'", "build/b is not in the sandbox", {"read": "build"}),
        ("sh check.sh", "bin/own-tool is outside the sandbox", {"read": ["~/bin"]}),
    ],
)
def test_the_doctor_names_what_the_sandbox_lacks_and_the_setting_mends_it(
    team, tmp_path, command, cause, remedy
):
    write(tmp_path, {"sets/a": "", "user/bin/own-tool": "#!/bin/sh"})
    (tmp_path / "user/bin/own-tool").chmod(0o755)
    write(team.workspace, {".gitignore": "build/", "build/b": "", "check.sh": "own-tool"})
    env = {"DB_URL": "x", "HOME": str(tmp_path / "user"), "PATH": f"{tmp_path}/user/bin:{os.environ['PATH']}"}
    ran = team.fleet("doctor", "--json", "--test", command, env=env)
    status, details = findings(ran)[command]
    assert (ran.code, status) == (1, "miss") and cause in details
    assert f"project.{next(iter(remedy))}" in details
    team.settings(project={"test": command, **remedy})
    assert findings(team.fleet("doctor", "--json", env=env))[command][0] == "ready"
    assert not (team.home / "state").exists()


def test_under_landlock_the_doctor_says_why_and_a_test_on_loopback_names_the_sandbox(team, tmp_path):
    try:
        sandbox_name("landlock")
    except NoSandbox:
        pytest.skip("this machine has no landlock")
    script = "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
    (write(tmp_path / "bin", {"bwrap": script}) / "bwrap").chmod(0o755)
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    serving = "import socket\nclass S(unittest.TestCase):\n    def test_s(self): socket.socket().close()\n"
    write(team.workspace, {"test_calc.py": f"{BROKEN['test_calc.py']}    def test_ok(self): pass\n{serving}"})
    said = team.fleet("doctor", env=env).out
    assert all(
        words in said for words in ("uid map: Permission denied", "apparmor_parser", "refused a socket")
    )
    ran = team.fleet("run", "Mend it.", "--agent", "coder", env=env)
    assert ran.code == 0 and "Landlock refused a socket" in ran.err


def test_the_audit_and_the_scorecard_show_the_settings_and_no_value(team):
    def granted(name):
        home = load_home(team.home, os.environ)
        return capabilities(home.agents[name], home)

    before = granted("coder"), granted("writer")
    team.settings(project={"test": CHECK, "read": ["~/sets"], "env": ["TOKEN", "MODE=hush"]})
    ran = team.fleet("audit", "--json")
    assert ran.json["project"] == {"test": CHECK, "read": ["~/sets"], "env": ["TOKEN", "MODE"]}
    text = team.fleet("audit").out
    assert all(words in text for words in (CHECK, "~/sets", "TOKEN, MODE")) and "hush" not in text + ran.out
    added = ("env=MODE", "env=TOKEN", "read=~/sets", f"test={CHECK}")
    assert wider_capabilities(before[0], granted("coder")) == tuple(f"project {each} (new)" for each in added)
    assert granted("writer") == before[1] and not wider_capabilities(granted("coder"), before[0])


@pytest.mark.parametrize(
    ("project", "problem"),
    [
        ({"read": ["~/"]}, "would show your keys"),
        ({"read": "data/*.csv"}, "no wildcard"),
        ({"env": ["PATH"]}, "sets PATH itself"),
        ({"env": {"A B": "hush"}}, "not a variable's name"),
        ({"tests": "make"}, '"test"'),
    ],
)
def test_a_wrong_setting_is_refused(team, project, problem):
    team.settings(project=project)
    with pytest.raises(fleet.FleetError, match=problem):
        fleet.load_home(team.home)
