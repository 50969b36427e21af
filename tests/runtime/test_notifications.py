import asyncio
import json
import os
import shutil
from pathlib import Path

import pytest

from fleet import load_home
from fleet.config import read_home
from fleet.runtime.notifications.delivery import resend, runs_to_resend
from fleet.runtime.side_process import run_script
from fleet.store.outbox import OutboxFile
from tests.support.files import write
from tests.support.killing import begin
from tests.support.outside import poster, posts, until
from tests.support.receivers import HOOK_TOKEN, Webhook, command_after, notified_webhook, paste, words_of
from tests.support.server import HANG, Http, call
from tests.support.team import part, plan, turns

LEAK = '''from fleet import ToolContext, tool
import os


@tool(effect="read")
def leak(ctx: ToolContext, by: str) -> str:
    """Read the variable."""
    return ctx.key("HOOK") if by == "key" else os.environ["HOOK"]
'''


@pytest.fixture
def hook(team, serve):
    return notified_webhook(team, serve)


def resent(team, ticks=1):
    """The notices of so many ticks at once."""
    loaded, due, notices = read_home(team.home, os.environ), runs_to_resend(team.home / "state"), []

    async def tick():
        await asyncio.gather(*(resend(due, loaded.home, notices.append) for _ in range(ticks)))

    asyncio.run(tick())
    return notices


def stored(team):
    return b"".join(path.read_bytes() for path in (team.home / "state").rglob("*") if path.is_file())


def test_a_waiting_run_is_told_once_and_its_commands_work_anywhere(team, hook, fleet):
    team.home = team.home.rename(team.home.with_name("it's my höme"))
    with (team.home / "agents" / "fleet.yaml").open("w") as file:
        print(f"models: {{default: {{name: scripted, base_url: '{team.server.url}'}}}}", file=file)
        print("notify: [{url_env: HOOK, on: [waiting, needs_input, partial, failed]}]", file=file)
    poster(team, turns([call("post", text="one"), call("post", text="two")], "good"))

    run = team.run("--agent", "poster").json["run_id"]

    (message,) = hook.messages
    assert message["title"] == f"Fleet run {run} is waiting for approval"
    assert "poster wants to call “post” with: “text: one”" in message["message"]
    assert paste(command_after("To approve:", message["message"])).code == 0
    resume = words_of(command_after("to go on:", message["message"]))
    assert team.fleet(*resume).code == 3
    assert fleet(*words_of(command_after("To deny:", message["message"].split("text: two")[1]))).code == 0
    assert fleet(*resume, cwd="/").code == 0
    assert (posts(team), len(hook.server.seen), resent(team)) == (["one"], 1, [])


def test_a_question_and_parked_work_come_with_the_commands_that_answer_and_retry(team, hook, fleet):
    team.settings(notify=[{"url_env": "HOOK", "on": ["needs_input", "partial", "done"]}])
    asks = {"question": "Which day?", "parts": []}
    team.agent("writer", "bad", limits={"attempts": 1})
    team.scripts["orchestrator"] = lambda seen: (
        plan(part("a", "writer", "Write.")) if "YOUR" in seen.text else asks
    )

    assert team.run().code == team.fleet("resume").code == 3
    assert "Question: “Which day?”" in hook.messages[0]["message"]
    assert fleet(*words_of(command_after("To answer:", hook.messages[0]["message"]))).code == 1
    assert team.fleet("resume").code == 1
    assert "Parked (failed_grading): “Write.”\nWhy: “It is bad.”" in hook.messages[1]["message"]
    team.scripts["writer"] = "Tuesday"
    assert fleet(*words_of(command_after("To retry:", hook.messages[1]["message"]))).code == 0

    assert "Result: “Tuesday”" in hook.messages[2]["message"]
    assert [each["type"] for each in hook.messages] == ["warning", "warning", "success"]


def test_a_failed_send_is_shown_and_only_what_is_still_true_is_sent_again(team, hook, serve):
    other = Webhook(serve)
    team.settings(notify=[{"url_env": "HOOK"}, {"url_env": "OTHER"}])
    write(team.home, {".env": f"HOOK={hook.url}\nOTHER={other.url}\n"})
    poster(team, turns([call("post", text="one"), call("post", text="two")], "good"))
    hook.answer = Http(500, HOOK_TOKEN)

    ran, decided = team.run("--agent", "poster"), team.run("--agent", "poster")

    assert ran.code == 3 and "was not sent to HOOK: the server answered 500" in ran.err
    assert len(resent(team)) == 1, "a target that fails is tried once in a tick"
    one, two = (each["id"] for each in ran.json["approvals"])
    for approval in (one, *(each["id"] for each in decided.json["approvals"])):
        team.fleet("approve", approval)
    hook.answer = Http()
    assert resent(team, ticks=3) == resent(team) == []
    (message,) = hook.messages
    assert two in message["message"] and one not in message["message"]
    assert len(other.server.seen) == 2
    assert HOOK_TOKEN not in ran.out + ran.err and HOOK_TOKEN.encode() not in stored(team)


@pytest.mark.heavy
def test_a_kill_while_sending_or_just_before_loses_nothing(team, hook, fleet):
    team.scripts["orchestrator"] = "This is no plan."
    hook.answer = HANG
    with begin(team, "run", "Do the job."):
        until(lambda: hook.server.seen)
        (path,) = team.home.glob("state/runs/*/outbox.json")
        (waiting,) = OutboxFile(path).read().unsent
        assert team.fleet("show", "--json").json["status"] == "failed"
    hook.answer = Http()

    until(lambda: resent(team) or hook.messages)
    # This is the outbox from the start of the run until its message is stored.
    path.write_text(json.dumps({"version": 1, "deliveries": [], "journal_bytes": 0}))
    resent(team)

    assert [each["message"] for each in hook.messages] == [waiting.notification.body] * 2
    team.plans(part("a", "writer", "Write."))
    assert fleet(*words_of(command_after("To retry:", waiting.notification.body))).code == 0
    path.write_text("{")
    assert "outbox.json: this file is damaged" in resent(team)[0]


def test_the_python_api_notifies_and_its_program_cannot_log_the_url(team, hook, caplog):
    caplog.set_level(1)
    team.agent("writer", "bad", limits={"attempts": 1})

    report = load_home(team.home).run("Write.", agent="writer", workspace=team.workspace)

    assert [each["title"] for each in hook.messages] == [
        f"Fleet run {report.run_id} parked work that did not pass"
    ]
    assert caplog.text and HOOK_TOKEN not in caplog.text


def test_a_sender_that_hangs_is_ended(tmp_path):
    write(tmp_path, {"hang.py": "import time\ntime.sleep(600)\n"})

    why = asyncio.run(run_script(tmp_path / "hang.py", {}, os.environ, print, silence=0.1))

    assert why == "there was no answer in 0.1 seconds"


def test_agents_do_not_get_the_url_and_evals_send_nothing(team, hook):
    script = turns([call("leak", by="key"), call("leak", by="environ")], "good")
    cases = "- {name: fails, input: Write., expect: [{contains: nothing}]}\n"
    team.agent("spy", script, tools=["leak"], files={"tools/leak.py": LEAK, "evals/cases.yaml": cases})

    assert team.run("--agent", "spy", env={"HOOK": hook.url}).code == 0
    refused, redacted = team.seen("spy")[-1].results
    assert "HOOK is for Fleet's notifications" in refused and redacted == "[redacted:HOOK]"

    team.settings(notify=[{"url_env": "HOOK", "on": ["partial", "failed", "done"]}])
    scored = team.fleet("scorecard", "spy", "--json")
    assert [case["verdict"] for case in scored.json["rows"][0]["cases"]] == ["failed"]
    assert not hook.server.seen


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ("notify:\n  - slack://a/b/SECRET\n", "fleet.yaml:2: the URL is a secret"),
        ("notify: [{url: 'slack://a/b/SECRET'}]\n", "the URL is a secret"),
        ("notify: [{url_env: 'slack://a/b/SECRET'}]\n", "give the name of a variable"),
        ("notify: [{url_env: HOOK, on: [wating]}]\n", '"waiting"'),
        ("notify:\n- url_env: HOOK\n- url_env: HOOK\n", "fleet.yaml:3: HOOK is listed twice"),
        ("notify: [{url_env: HOOK}]\nproject: {env: [HOOK]}\n", "HOOK is kept from agents"),
        ("telemetry: jaeger\n", "otel"),
    ],
)
def test_mistakes_are_reported_without_the_url(team, settings, error):
    write(team.home, {"agents/fleet.yaml": settings})

    checked = team.fleet("check")

    assert checked.code == 2 and error in checked.out and "SECRET" not in checked.out


def test_what_is_missing_is_reported_before_anything_is_spent(team, hook, tmp_path):
    team.settings(notify=[{"url_env": name} for name in ("HOOK", "UNSET", "WRONG")], telemetry="otel")
    wrong = {"WRONG": "nosuch://SECRET", "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}

    checked, ran = team.fleet("check", env=wrong), team.run(env=wrong)

    assert checked.code == 0 and "notify needs UNSET" in checked.out and "http/json" in checked.out
    assert ran.code == 2 and "notify needs UNSET" in ran.err and not team.server.seen
    for flags, messages in ((), 0), (["--live"], 1):
        doctor = team.fleet("doctor", "--json", *flags, env=wrong)
        found = {each["name"]: each["status"] for each in doctor.json["findings"]}
        names = "notify HOOK", "notify UNSET", "notify WRONG", "telemetry"
        assert [found[name] for name in names] == ["ready", "miss", "miss", "miss"]
        assert len(hook.messages) == messages and "SECRET" not in doctor.out
        team.server.script = lambda seen: "ready"

    hide = "import sys\nsys.modules.update(apprise=None, opentelemetry=None)\n"
    write(tmp_path, {"bare/sitecustomize.py": hide})
    bare = team.fleet("check", env={"PYTHONPATH": str(tmp_path / "bare")}).out
    assert "[notify]" in bare and "[otel]" in bare


def test_a_frozen_outbox_opens_and_its_unsent_message_goes_out(team, hook):
    sample = Path(__file__).parent.parent / "formats" / "monitoring-1"
    shutil.copytree(sample / "runs", team.home / "state" / "runs")
    team.settings(notify=[{"url_env": "HOOK"}, {"url_env": "TOLD"}])
    write(team.home, {".env": f"HOOK={hook.url}\nTOLD={hook.url}\n"})

    assert resent(team) == []

    (message,) = hook.messages
    assert "text: hello" in message["message"]
    (path,) = team.home.glob("state/runs/*/outbox.json")
    path.write_text('{"version": 2}')
    assert "needs a newer Fleet" in resent(team)[0]
