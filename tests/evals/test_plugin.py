import sys

from tests.support.command import run_command
from tests.support.evals import Scored, case, give
from tests.support.files import write

GOOD = {"contains": "good"}


def pytest_in(folder, *words):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "pytest_fleet", *words]
    return run_command(command, folder, {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})


def test_pytest_runs_the_same_cases_and_tells_errors_from_failures(team):
    cases = [case("good", GOOD), case("poor", {"contains": "great"}), case("later", GOOD, skip="not yet")]
    give(team, "writer", *cases)
    write(team.home, {"agents/writer/evals/fixtures/repo/test_bug.py": "def test_bug(): assert False"})
    assert "1 failed, 1 passed, 1 skipped" in pytest_in(team.home, "agents/").out
    Scored(team, "--record")
    give(team, "writer", *cases, case("new", GOOD), case("scripted", GOOD, script=["good"]))
    write(team.home, {"agents/writer/evals/more.yaml": "- ["})
    team.server.seen.clear()
    ran = pytest_in(team.home, "--fleet-replay")
    assert "2 failed, 2 passed, 1 skipped, 1 error" in ran.out and not team.server.seen
    assert "scorecard writer --record" in ran.out and "more.yaml:1" in ran.out


def test_a_plain_pytest_spends_nothing(team):
    give(team, "writer", case("good", GOOD))
    assert "no tests ran" in pytest_in(team.home).out and not team.server.seen


def test_a_project_with_no_home_loads_nothing_more_and_keeps_its_own_evals(tmp_path):
    files = {
        "evals/cases/one.yaml": "name: theirs",
        "evals/fixtures/test_light.py": """
            import sys
            def test_light():
                assert not {"fleet.config", "yaml", "pydantic"} & set(sys.modules)
        """,
    }
    assert "1 passed in" in pytest_in(write(tmp_path, files), "evals").out
