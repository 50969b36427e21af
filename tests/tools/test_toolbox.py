import asyncio
import json
import sys

import pytest

from fleet import tool
from fleet.store.records import ParkRequest
from fleet.tools.built_in import BUILT_IN_TOOLS
from fleet.tools.loading import load_function
from fleet.tools.signature import read_docstring
from fleet.types.agent import Grant, Skill
from fleet.types.errors import Stop, ToolError
from fleet.types.messages import ToolCall
from fleet.types.work import Source
from tests.support.files import write

PLAIN = "from fleet import tool\n@tool(effect='read')\ndef mine(): 'Do it.'"


def test_a_tool_that_is_not_granted_is_not_offered_and_does_not_run(bench):
    agent = bench(["read_file"])
    assert [spec.name for spec in agent.toolbox.specs] == ["read_file"]
    assert "not granted" in agent.error("write_file", path="x", content="x")
    assert 'did you mean "read_file"' in agent.error("raed_file", path="x")
    assert not (agent.root / "x").exists()


def test_built_ins_have_the_documented_arguments_and_effects(bench):
    agent = bench(list(BUILT_IN_TOOLS))
    required = {spec.name: spec.parameters.get("required", []) for spec in agent.toolbox.specs}
    assert required == {
        "read_file": ["path"],
        "write_file": ["path", "content"],
        "edit_file": ["path", "old", "new"],
        "glob": ["pattern"],
        "grep": ["pattern"],
        "git": ["command"],
        "bash": ["command"],
        "web_fetch": ["url"],
        "web_search": ["query"],
        "list_parked": [],
        "park_item": ["reason"],
    }
    calls = [agent.vet(name, **dict.fromkeys(names, "x")) for name, names in required.items()]
    writers = dict.fromkeys(("write_file", "edit_file", "bash"), "write")
    assert {call.name: call.effect for call in calls} == dict.fromkeys(required, "read") | writers
    assert [call.name for call in calls if call.reaches_outside] == ["web_fetch", "web_search"]
    assert not any(call.needs_approval for call in calls)


def test_bad_arguments_are_all_named_and_run_nothing(bench):
    agent = bench(["write_file"])
    said = agent.error("write_file", path=["x"], text="y")
    assert all(
        words in said for words in ('unknown argument "text"', "path: Input", "content: Field required")
    )
    with pytest.raises(ToolError, match="could not be read: cut short"):
        agent.toolbox.vet(ToolCall("id", "write_file", {"path": "x", "content": ""}, broken="cut short"))


@pytest.mark.parametrize(
    ("effect", "mode", "network", "approval", "outside"),
    [
        ("read", "allow", False, False, False),
        ("read", "allow", True, False, True),
        ("write", "ask", False, True, False),
        ("external", "allow", False, True, True),
    ],
)
def test_the_effect_that_the_loader_read_decides_approval(own, effect, mode, network, approval, outside):
    call = own(PLAIN, effect, network, Grant(mode)).vet("mine")
    assert (call.effect, call.needs_approval, call.reaches_outside) == (effect, approval, outside)


def test_a_decorated_function_stays_callable_and_a_wrong_effect_is_refused():
    assert tool(lambda x: x + 1)(1) == tool(effect="read")(lambda x: x + 1)(1) == 2
    with pytest.raises(ValueError, match="effect must be"):
        tool(effect="reed")


def test_the_schema_comes_from_hints_and_docstring_and_arguments_arrive_typed(own):
    agent = own('''
        from __future__ import annotations
        import dataclasses, datetime
        from typing import Literal
        from pydantic import Field
        from fleet import ToolContext, tool

        @dataclasses.dataclass
        class Total:
            year: int
            rest: list

        @tool
        async def mine(
            ctx: ToolContext, day: datetime.date, json: Literal["a", "b"] = "a", *, n: int = Field(2, ge=1)
        ) -> Total:
            """Add up.

            Args:
                day: The first
                    day.
            """
            return Total(day.year, [json, n, "é"])
    ''')
    (spec,) = agent.toolbox.specs
    assert spec.description == "Add up."
    assert spec.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["day"],
        "properties": {
            "day": {"type": "string", "format": "date", "description": "The first day."},
            "json": {"type": "string", "enum": ["a", "b"], "default": "a"},
            "n": {"type": "integer", "minimum": 1, "default": 2},
        },
    }
    assert agent("mine", day="2024-05-06", n="3").content == '{"year":2024,"rest":["a",3,"é"]}'
    assert 'unknown argument "ctx"' in agent.error("mine", day="2024-05-06", ctx=1)


def test_argument_notes_are_read_in_both_common_styles():
    notes = {"a": "One: two.", "b": "Three."}
    assert read_docstring("Do.\n\n:param a: One: two.\n:param int b: Three.") == ("Do.", notes)
    google = "Do.\n\nArgs:\n  a (str): One:\n    two.\n  b: Three.\n\nReturns:\n  It."
    assert read_docstring(google) == ("Do.\n\nReturns:\n  It.", notes)


@pytest.mark.parametrize("source", ["def mine(*rest): ...", "def mine(x: 'Unknown'): ...", "import nowhere"])
def test_a_function_that_cannot_be_a_tool_stops_the_attempt(own, source):
    with pytest.raises(Stop, match=r"mine\.py"):
        own(source)


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero (mine.py:3)"),
        ("sys.exit(0)", "SystemExit: 0"),
        ("next(iter([]))", "StopIteration"),
        ("raise TimeoutError('its own')", "TimeoutError: its own"),
        ("raise asyncio.CancelledError", "CancelledError"),
        ("raise fleet.ToolError('No such issue.')", "No such issue."),
    ],
)
def test_whatever_a_tool_raises_is_a_tool_error(own, kind, statement, said):
    outcome = own(f"import asyncio, fleet, sys\n{kind} mine():\n    {statement}")("mine")
    assert outcome.is_error
    assert said in outcome.content
    assert outcome.evidence.tools == ("mine",)


def test_a_stuck_tool_times_out_and_its_effect_is_in_doubt(own):
    source = """
        import threading
        released, left = threading.Event(), threading.Event()
        def mine():
            released.wait()
            left.set()
        def release():
            released.set()
            left.wait()
    """
    agent = own(source, "external", grant=Grant(timeout=0.05))
    said = agent.error("mine")
    load_function(agent.home.path / "agents/scout/tools/mine.py", "release")()
    assert said == "mine timed out after 0.05 s. It may still have taken effect."


def test_cancelling_a_call_is_not_turned_into_a_tool_error(own):
    agent = own("import asyncio\nasync def mine(): await asyncio.Event().wait()")
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(agent.toolbox.run(agent.vet("mine")), 0.01))


def test_the_context_gives_the_workspace_vars_keys_runs_and_sources(own):
    source = """
        def mine(ctx, name="docs/a.md", key="TOKEN"):
            ctx.add_source("note", ctx.path(name).read_text())
            ctx.vars["team"].append("changed")
            runs = [run["run_id"] for run in ctx.runs]
            return [ctx.workspace, ctx.files(), ctx.vars, ctx.key(key), ctx.key("NONE", ""), runs, ctx.parked]
    """
    settings = {"vars": {"team": ["Sam"]}, "env": {"TOKEN": "t"}}
    agent = own(source, grant=Grant(paths=("docs/**",)), files={"docs/a.md": "A"}, **settings)
    reports = {
        "b/report.json": '{"run_id": "old", "started_at": "2024-01-01T00:00:00Z"}',
        "a/report.json": '{"run_id": "new", "started_at": "2025-01-01T00:00:00Z"}',
        "c/report.json": "{",
    }
    write(agent.home.state / "runs", reports)
    outcome = agent("mine")
    expected = [str(agent.root), ["docs/a.md"], {"team": ["Sam"]}, "t", "", ["new", "old"], []]
    assert json.loads(outcome.content) == expected
    assert outcome.evidence.sources == (Source("note", "A"),)
    assert "outside the paths" in agent.error("mine", name="README.md")
    assert "OTHER is not set" in agent.error("mine", key="OTHER")


def test_a_result_can_always_be_stored_as_utf8(own):
    assert own("def mine(): return 'a\\udcff'")("mine").content == "a\\udcff"


def test_park_item_asks_for_a_piece_or_the_whole_part(bench):
    agent = bench(["park_item"])
    assert agent("park_item", reason="No data.", task="Chart").parking == ParkRequest("No data.", "Chart")
    assert agent("park_item", reason="No data.", task=" ").parking == ParkRequest("No data.", None)
    assert agent("park_item", reason="No data.", task=None).parking == ParkRequest("No data.", None)
    assert agent("park_item", reason=" ").parking is None


def test_list_parked_shows_the_list_or_says_where_it_is_broken(bench):
    agent = bench(["list_parked"])
    assert agent("list_parked").content == "[]"
    write(
        agent.home.state, {"parked.json": '{"items": [{"id": "1", "task": "Chart", "reason": "declined"}]}'}
    )
    assert [item["task"] for item in json.loads(agent("list_parked").content)] == ["Chart"]
    write(agent.home.state, {"parked.json": "{\n  oops"})
    assert "parked.json:2" in agent.error("list_parked")


def test_skills_are_listed_loaded_and_confined_to_their_folder(bench, tmp_path):
    files = {"SKILL.md": "Be brief.", "notes/more.md": "More.", ".env": "K=1", "../beside.md": "No."}
    folder = write(tmp_path / "style", files)
    (folder / "link.md").symlink_to(tmp_path / "beside.md")
    agent = bench([], skills=(Skill("style", "How we write.", folder),))
    assert "- style: How we write." in agent.toolbox.specs[0].description
    assert (
        agent("load_skill", name="Style").content == "Be brief.\n\nOther files of this skill: notes/more.md"
    )
    assert agent("load_skill", name="style", file="notes/more.md").content == "More."
    for file in ("../beside.md", "link.md", ".env", str(tmp_path / "beside.md")):
        assert "outside the folder" in agent.error("load_skill", name="style", file=file)
    assert "The skills are: style" in agent.error("load_skill", name="other")


def test_bash_leaves_its_command_in_the_evidence(bench):
    agent = bench(["bash"], sandbox="none")
    outcome = agent("bash", command="cat README.md; exit 3")
    assert (outcome.content, outcome.is_error) == ("exit code 3\nhello", False)
    assert [(ran.command, ran.exit_code) for ran in outcome.evidence.commands] == [
        ("cat README.md; exit 3", 3)
    ]


def test_bash_keeps_what_a_command_printed_before_it_timed_out(bench):
    agent = bench({"bash": Grant(timeout=2)}, sandbox="none")
    late = agent("bash", command="echo so far; sleep 60")
    assert late.is_error
    assert "so far" in late.content
    assert late.evidence.commands[0].timed_out


def test_bash_without_its_sandbox_is_an_error_and_did_not_run(bench):
    outcome = bench(["bash"], sandbox="bubblewrap" if sys.platform == "darwin" else "seatbelt")(
        "bash", command="true"
    )
    assert outcome.is_error
    assert "sandbox" in outcome.content
    assert outcome.evidence.tools == ()
