"""Scheduled runs that tell people, with a real SMTP server and a webhook on loopback."""

import pytest

from tests.support.files import write
from tests.support.killing import begin
from tests.support.outside import poster, posts, until
from tests.support.receivers import command_after, notified_webhook, paste, smtp_server, words_of
from tests.support.schedules import make_due, outcomes, schedule, state_file, tick
from tests.support.server import Http, call
from tests.support.team import turns


@pytest.fixture
def hook(team, serve):
    return notified_webhook(team, serve)


def test_a_scheduled_run_waits_notifies_is_approved_and_finishes_at_the_next_tick(team, hook):
    poster(team, turns([call("post", text="Version 7 is out.")], "Posted."))
    schedule(team, "poster/news")
    make_due(team, "poster/news")
    team.settings(notify=[{"url_env": "HOOK", "on": ["waiting", "done"]}, {"url_env": "MAIL"}])
    with smtp_server() as mailbox:
        write(team.home, {".env": f"HOOK={hook.url}\nMAIL={mailbox.url}\n"})

        assert outcomes(tick(team)) == {"poster/news": "started waiting"}
        assert outcomes(tick(team)) == {} and posts(team) == []

        (mail,), (posted,) = mailbox.messages, hook.messages
        assert mail["Subject"] == posted["title"] and mail["To"] == "team@example.com"
        assert mail.get_content().splitlines() == posted["message"].splitlines()
        assert "Schedule: “poster/news”" in posted["message"] and "Version 7 is out." in posted["message"]
        assert paste(command_after("To approve:", mail.get_content())).code == 0

        assert outcomes(tick(team)) == {"poster/news": "resumed done"}

    assert posts(team) == ["Version 7 is out."] and len(mailbox.messages) == 1
    assert [each["type"] for each in hook.messages] == ["warning", "success"]


def test_a_run_that_cannot_start_is_told_of_and_ticks_send_what_failed(team, hook, fleet):
    schedule(team, "writer/news")
    make_due(team, "writer/news")
    write(team.home, {"agents/writer/policy.yaml": "tools: [no_such_tool]\n"})
    hook.answer = Http(503)

    ran = tick(team)

    assert outcomes(ran) == {"writer/news": "started failed"} and "was not sent to HOOK" in ran.err
    assert "Unsent messages: 1." in team.fleet("doctor").out
    write(team.home, {"agents/fleet.yaml": "notify: [\n"})
    assert "fleet.yaml" in tick(team).err, "with no readable targets, the message is kept"
    team.settings(notify=[{"url_env": "HOOK"}])
    with begin(team, "schedule", "serve", "--interval", "0.1") as serving:
        until(lambda: len(hook.server.seen) == 2)
        hook.answer = Http()
        (path,) = team.home.glob("state/runs/*/outbox.json")
        until(lambda: '"sent": true' in path.read_text())
        serving.process.terminate()
        assert serving.wait().code == 0
    assert tick(team).err == ""

    (message,) = hook.messages
    assert message["title"].endswith(" failed") and "no_such_tool" in message["message"]
    (team.home / "agents/writer/policy.yaml").unlink()
    assert fleet(*words_of(command_after("is mended:", message["message"]))).code == 0


def test_a_broken_schedule_is_told_of_once_each_time_that_it_breaks(team, hook, fleet):
    schedule(team, "writer/news", "timezone: '@everyone'")
    hook.answer = Http(503)
    assert "was not sent to HOOK" in tick(team).err
    hook.answer = Http()

    assert [tick(team).code, tick(team).code] == [2, 2]

    (message,) = hook.messages
    assert (message["title"], message["type"]) == ("A Fleet schedule is broken", "failure")
    assert "news.md:4: unknown time zone" in message["message"] and "@" not in message["message"]
    assert "unknown time zone" in fleet(*words_of(command_after("every mistake:", message["message"]))).out
    schedule(team, "writer/news")
    assert tick(team).code == 0 and len(hook.messages) == 1
    state_file(team, "writer/news").write_text("{")
    tick(team)
    assert "this file is damaged" in hook.messages[1]["message"]
