import os
import shutil
import sys
from pathlib import Path

import pytest

from fleet.cli import fleet as group
from fleet.cli.commands import COMMANDS
from tests.support.command import run_command
from tests.support.files import write
from tests.support.outside import poster
from tests.support.server import call
from tests.support.team import part, turns

TAB = {
    "bash": 'eval "$(fleet completion bash)"; COMP_WORDS=(scorecard wr); COMP_CWORD=1; '
    "_scorecard_completion scorecard; echo $COMPREPLY",
    "fish": "fleet completion fish | source; complete -C 'scorecard wr'",
}


def offered(team, line):
    env = {"_FLEET_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    ran = team.fleet(env=env)
    assert (ran.code, ran.err) == (0, "")
    return [each.removeprefix("plain,") for each in ran.out.split()]


def test_tab_offers_commands_agents_runs_approvals_and_parked_items(team):
    poster(team, turns([call("post", text="one")], "good"))
    team.plans(part("a", "poster", "Post"), part("b", None, "Fly"))
    report = team.run().json
    assert offered(team, "fleet ru") == ["run", "runs"]
    assert offered(team, "fleet run --agent w") == ["writer"]
    assert offered(team, "fleet show ") == [report["run_id"]]
    assert offered(team, "fleet approve ") == [report["approvals"][0]["id"]]
    assert offered(team, "fleet parked retry ") == [report["parked"][0]["id"]]


def test_a_damaged_home_offers_what_it_can_and_says_nothing(team):
    write(team.home, {"state/parked.json": "{", "agents/w;x/agent.yaml": "", "agents/writer/agent.yaml": ":"})
    assert offered(team, "fleet parked show ") == []
    assert offered(team, "fleet plan w") == ["writer"]


@pytest.mark.parametrize("shell", TAB)
def test_the_script_works_in_its_shell_for_scorecard_too(team, shell):
    programs = Path(sys.executable).parent
    if not (shutil.which(shell) and (programs / "scorecard").exists()):
        pytest.skip(f"needs {shell} and the installed commands")
    env = {
        "PATH": f"{programs}:{os.environ['PATH']}",
        "FLEET_HOME": str(team.home),
        "HOME": str(team.workspace),
    }
    assert run_command([shell, "-c", TAB[shell]], team.workspace, env).out.split() == ["writer"]


def test_help_has_every_command_in_a_section_with_its_summary_uncut(fleet):
    listed = fleet("--help").out.partition("Set up:")[2]
    assert all(f"\n  {name} " in listed for name in COMMANDS) and "..." not in listed


def test_the_summary_in_the_table_is_the_first_sentence_of_each_commands_help():
    written = {name: group.get_command(None, name).get_short_help_str(200) for name in COMMANDS}
    assert {name: entry.summary for name, entry in COMMANDS.items()} == written
