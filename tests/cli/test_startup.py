"""Start-up loads only the modules and the folders that the command can reach."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.files import write
from tests.support.server import call
from tests.support.team import by_id, part, plan, turns

NOT_FOR_HELP = """
    aiohttp asyncio importlib.metadata jinja2 pydantic rich yaml
    fleet.cli.run fleet.config fleet.runtime fleet.store fleet.types.agent
"""
NOT_FOR_A_PLAIN_RUN = """
    chardet dotenv genai_prices jsonschema markdown_it mcp pydantic_ai pytest regex rich temporalio truststore
    fleet.checks.suite fleet.distributed fleet.evals fleet.graphs fleet.models.embedded fleet.reports.html
    fleet.runtime.audit fleet.runtime.doctor fleet.serving
"""
GRAPH = "nodes: {write: {prompt: '{{ task }}', %s}}\noutput: done\n"


def imported(log):
    return set(re.findall(r"^import '([\w.]+)'", log, re.MULTILINE))


def test_help_imports_no_command_and_no_library_but_click():
    log = subprocess.run([sys.executable, "-v", "-m", "fleet", "--help"], capture_output=True, text=True)
    assert "click" in imported(log.stderr)
    assert imported(log.stderr) & {*NOT_FOR_HELP.split()} == set()


def test_a_plain_run_makes_its_first_request_without_the_features_that_it_does_not_use(team, tmp_path):
    log, seen = tmp_path / "imports.log", []

    def planner(request):
        seen.append(imported(log.read_text()))
        return plan(part("a", "writer", "Write."))

    team.agent("orchestrator", planner, subagents=["writer"])
    team.agent("writer", files={"graph.small.yaml": GRAPH % ""})
    team.agent("unreached", files={"graph.yaml": GRAPH % ""})
    with log.open("w") as stream:
        command = [sys.executable, "-v", "-m", "fleet", "run", "Do the job."]
        env = {**os.environ, "FLEET_HOME": str(team.home)}
        subprocess.run(command, cwd=team.workspace, env=env, stderr=stream, check=True)

    assert "aiohttp" in seen[0]
    assert seen[0] & {*NOT_FOR_A_PLAIN_RUN.split()} == set()


def test_an_error_in_a_folder_stops_only_a_run_that_can_reach_it_and_before_any_call(team):
    team.agent("faulty", limits={"turns": "many"})
    team.agent("orchestrator", plan(part("a", "writer", "Write.")), subagents=["writer"], fallback="faulty")

    refused = team.run()
    assert (refused.code, team.server.seen) == (2, [])
    assert "agents/faulty/agent.yaml" in refused.err

    assert team.run("--agent", "writer").code == 0
    assert team.fleet("resume").code == 0
    assert team.fleet("check").code == 2


def test_a_misspelt_agent_is_matched_against_every_folder(team):
    team.agent("editor")
    assert 'did you mean "editor"' in team.run("--agent", "editr").err


def test_a_folder_with_invalid_yaml_stops_every_run_only_if_it_may_name_a_key(team):
    team.agent("unreached", files={"agent.yaml": "description: [unclosed"})
    assert team.run("--agent", "writer").code == 0

    team.agent("unreached", files={"agent.yaml": "model: {API_KEY_ENV: ACME"})
    assert team.run("--agent", "writer").code == 2


@pytest.mark.parametrize("file", ["agent.yaml", "graph.yaml"])
def test_a_key_that_only_an_unreached_agent_names_is_still_redacted(team, file):
    model = f"model: {{name: other, base_url: '{team.server.url}', api_key_env: ACME}}"
    team.agent("unreached", files={file: GRAPH % model if file == "graph.yaml" else model})

    team.run("--agent", "writer", goal="Repeat f81d4fae7dec11d0.", env={"ACME": "f81d4fae7dec11d0"})

    assert "Repeat [redacted:ACME]." in team.seen("writer")[0].text


@pytest.mark.parametrize("absolute", [False, True])
def test_a_check_that_only_an_unreached_agent_uses_is_still_read_only(team, absolute):
    write(team.workspace, {"judge.py": "def holds(output):\n    return True\n"})
    path = team.workspace / "judge.py" if absolute else "../../../work/judge.py"
    team.agent("unreached", rubric={"checks": [{"python": f"{path}:holds"}]})
    calls = [call("write_file", path=name, content="new") for name in ("judge.py", "free.py")]
    team.agent("coder", turns(calls, "good"), tools=["write_file"])

    assert by_id(team.run("--agent", "coder").json)["a"]["files"] == ["free.py"]
