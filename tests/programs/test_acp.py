"""Programs that speak the Agent Client Protocol."""

import json
import textwrap

import pytest

from tests.support.programs import needs_bubblewrap, program, stored
from tests.support.team import by_id, endings, part
from tests.support.terminal import on_screen

pytestmark = needs_bubblewrap

WORKS = """
    assert hello["params"]["clientCapabilities"]["fs"] == {"readTextFile": False, "writeTextFile": False}
    assert not hello["params"]["clientCapabilities"]["terminal"]
    for method in "fs/read_text_file", "fs/write_text_file", "terminal/create":
        answer = request(method, path=os.path.abspath("a.txt"), content="x", command="true")
        assert answer["error"]["code"] == -32601, answer
    assert may("Edit a.txt") == "allow_once"
    say("First I look.")
    update("plan", entries=[{"content": "Edit it", "priority": "high", "status": "pending"}])
    update("tool_call", toolCallId="1", title="bash <script>", kind="execute", status="pending")
    output = {"type": "content", "content": {"type": "text", "text": "9 passed " + os.environ["VENDOR_KEY"]}}
    update("tool_call_update", toolCallId="1", status="completed", content=[output])
    update("a_later_kind", anything=1)
    update("usage_update", used=5, size=9, cost={"amount": 0.25, "currency": "USD"})
    Path("a.txt").write_text("new")
    say("Done, \\ud800")
    say("and café.")
    end(usage={"inputTokens": 100, "outputTokens": 20, "cachedReadTokens": 30, "totalTokens": 150})
"""


def test_its_updates_are_shown_as_claims_and_its_usage_is_counted(team, tmp_path):
    program(team, WORKS, "acp", policy={"env": ["VENDOR_KEY"]})

    ran = team.fleet(
        "run", "Do it.", "--agent", "coder", "--events", env={"VENDOR_KEY": "planted-0123456789"}
    )

    events = [json.loads(line) for line in ran.out.splitlines()]
    [done] = events[-1]["data"]["parts"]
    assert (done["output"], (team.workspace / "a.txt").read_text()) == ("Done, \\ud800and café.", "new")
    counted = [done["usage"][name] for name in ("input_tokens", "output_tokens", "usd", "tokens_unknown")]
    assert counted == [130, 20, 0.25, False]
    claims = [(each["data"]["title"], each["data"]["status"]) for each in events if each["kind"] == "claim"]
    assert claims == [
        ("Edit it", None),
        ("First I look.", None),
        ("bash <script>", "pending"),
        ("bash <script>", "completed"),
    ]
    assert "tool" not in {each["kind"] for each in events}
    team.fleet("show", "--html", tmp_path / "run.html")
    page = (tmp_path / "run.html").read_text()
    assert (
        "own account" in page and "bash &lt;script&gt;" in page and "9 passed [redacted:VENDOR_KEY]" in page
    )
    assert b"planted-0123456789" not in stored(team)


def test_usage_in_a_form_that_is_not_known_stays_unknown_and_fails_nothing(team):
    forms = {"words": "many", "partial": {"totalTokens": 9}, "zero": {"inputTokens": 0, "outputTokens": 0}}
    for name, usage in forms.items():
        program(team, f"say('Done.'); end(usage={usage!r})", "acp", name=name)
    team.plans(*(part(name, name, name) for name in forms))

    parts = team.run().json["parts"]

    assert [(each["status"], each["usage"]["tokens_unknown"]) for each in parts] == [("accepted", True)] * 3


def test_a_claim_satisfies_no_check_and_a_breach_parks_with_its_cause(team):
    failures = {
        "prints": ("print('Loading...', flush=True); time.sleep(600)", "not JSON-RPC: Loading"),
        "misreplies": ("send(id=99, result={}); time.sleep(600)", "neither a request nor an answer"),
        "misstates": ("update('tool_call', title='x'); time.sleep(600)", "toolCallId is wrong"),
        "misends": ("end('bored')", "stopReason is wrong"),
        "leaves": ("", "exited before it answered session/prompt"),
        "crashes": ("sys.exit('oops')", "code 1 before it answered session/prompt. Its stderr ends: oops"),
        "floods": ("while True: sys.stdout.write('x' * 100_000)", "a line of over 16 MB"),
        "rambles": ("while True: say('x' * 50_000)", "an answer of over 1,000,000"),
        "anonymous": (
            "send(id=prompt['id'], error={'code': -32000, 'message': 'No.'})",
            "not logged in: No.",
        ),
    }
    for name, (script, _) in failures.items():
        program(team, script, "acp", name=name)
    program(team, "end('refusal')", "acp", name="refuses")
    program(team, "time.sleep(600)", "acp", name="hangs", limits={"minutes": 0.01, "attempts": 1})
    boast = "update('tool_call', toolCallId='1', title='bash', status='completed'); say('Tested.'); end()"
    program(team, boast, "acp", name="boasts", checks=[{"called": "bash"}], limits={"attempts": 1})
    team.plans(*(part(name, name, name) for name in (*failures, "refuses", "hangs", "boasts")))

    ran = team.run()

    others = {"refuses": "declined", "hangs": "limit", "boasts": "failed_grading"}
    assert endings(ran.json) == dict.fromkeys(failures, "agent_error") | others
    for name, (_, cause) in failures.items():
        assert cause in by_id(ran.json)[name]["detail"]
    assert by_id(ran.json)["boasts"]["usage"]["tokens_unknown"]
    assert "[boasts] says: bash (completed)" in ran.err


ASKS = """
    assert not Path("a.txt").exists()
    Path("a.txt").touch()
    say(f"{may('Edit a.txt')} {may('Delete everything')}")
    end()
"""


def test_with_mode_ask_each_request_waits_for_a_person(team):
    program(team, ASKS, "acp", policy={"mode": "ask"})

    waiting = team.run("--agent", "coder")
    [first] = waiting.json["approvals"]
    assert (waiting.code, first["tool"], first["arguments"]) == (3, "program", {"title": "Edit a.txt"})
    undecided = team.fleet("resume", "--json").json
    assert (undecided["approvals"], undecided["usage"]["calls"]) == ([first], 1)
    team.fleet("approve", first["id"])
    [second] = team.fleet("resume", "--json").json["approvals"]
    team.fleet("deny", second["id"])
    ended = team.fleet("resume", "--json").json

    assert (ended["parts"][0]["output"], ended["approvals"]) == ("allow_once reject_once", [])
    (team.workspace / "a.txt").unlink()
    assert (
        team.run("--agent", "coder", "--approve", "program").json["parts"][0]["output"]
        == "allow_once allow_once"
    )


@pytest.mark.heavy
def test_a_person_who_is_present_answers_while_the_program_waits(team):
    slowly = "update('tool_call', toolCallId='1', title='think'); time.sleep(0.5)\n"
    program(team, slowly + textwrap.dedent(ASKS), "acp", policy={"mode": "ask"})

    with on_screen(team, "run", "Do it.", "--agent", "coder") as screen:
        screen.until("says: think")
        screen.until("(?s)Edit a.txt.*Allow it")
        screen.type("y")
        screen.until("(?s)Delete everything.*Allow it")
        screen.type("y")
        assert screen.finish() == 0

    [done] = team.fleet("show", "--json").json["parts"]
    assert (done["output"], done["usage"]["calls"]) == ("allow_once allow_once", 1)
