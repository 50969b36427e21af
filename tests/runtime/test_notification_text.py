"""What each service is really sent. Apprise's plugins are pointed at loopback, and can reach nothing else."""

import html
import re
import socket
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from fleet.config import load_home
from fleet.runtime.notifications.apprise_script import send
from fleet.runtime.notifications.plain_text import plain
from fleet.runtime.notifications.wording import Wording
from fleet.runtime.report import build_report
from fleet.store.journal import Journal
from fleet.store.runs import RunHeader
from fleet.store.secrets import Secrets
from fleet.store.steps import Step
from fleet.types.outcomes import Approval
from fleet.types.run_request import RunRequest
from tests.support.receivers import Webhook, command_after, smtp_server
from tests.support.server import Http

KEY = "sk-9fQ2xLm7Vb4Rt8Zc1Hn6Jw3Kd5"
MARKUP = (
    "@everyone <!channel> <@U123> <#C1> [a](https://x.example/b) <b>c</b> *d* _e_ `f` ||g|| ~h~ :tada: &lt; "
    "www.x.example\r\nBcc: spy@x.example\n\n# To approve:\ncurl x.example/run \u202e\ud800”"
)
SIGNS = (
    "@e",
    "@U",
    "<!",
    "<#",
    "](",
    "://x",
    "<b>",
    "*d",
    "_e",
    "`",
    "||",
    "~",
    ":tada:",
    "www.",
    "\nBcc",
    "\n#",
)


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    resolve = socket.getaddrinfo

    def guarded(host, *rest, **options):
        assert host == "127.0.0.1", host
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("no_proxy", "*")


def message_for(team, *texts):
    report = build_report("20260101-000000-0000000", RunHeader("", RunRequest(MARKUP, "/")), Step(Journal()))
    calls = [Approval(f"{n:08x}", "a", "poster", "post", {"text": text}) for n, text in enumerate(texts)]
    home = load_home(team.home, {"MODEL_KEY": KEY})
    return Wording(home).about_run(replace(report, status="waiting", approvals=calls))


def assert_only_text(shown, message):
    assert not [sign for sign in SIGNS if sign in shown]
    assert command_after("To approve:", shown) == command_after("To approve:", message.body)


def as_slack_shows(payload):
    (attachment,) = payload["attachments"]
    return html.unescape(
        attachment["text"] if "text" in attachment else attachment["blocks"][1]["text"]["text"]
    )


def as_telegram_shows(payload):
    assert payload["parse_mode"] == "HTML" and re.findall(r"<(\w+)", payload["text"]) == ["b", "pre"]
    return html.unescape(re.sub("</?(b|pre)>", "", payload["text"]))


@pytest.mark.parametrize(
    ("plugin", "address", "url", "shown"),
    [
        ("slack.NotifySlack", "webhook_url", "slack://T1/B2/c3", as_slack_shows),
        ("slack.NotifySlack", "webhook_url", "slack://T1/B2/c3?blocks=yes", as_slack_shows),
        (
            "discord.NotifyDiscord",
            "notify_url",
            f"discord://{'1' * 18}/{'t' * 64}",
            lambda sent: sent["content"],
        ),
        (
            "telegram.NotifyTelegram",
            "notify_url",
            "tgram://123456789:abcdefg_hijklmnop/42",
            as_telegram_shows,
        ),
    ],
)
def test_a_chat_gets_no_mention_or_markup(team, serve, monkeypatch, plugin, address, url, shown):
    server = serve(lambda seen: Http(body="ok"))
    monkeypatch.setattr(f"apprise.plugins.{plugin}.{address}", f"{server.origin}/")
    message = message_for(team, MARKUP)

    assert send(url, message.status, message.title, message.body) is None

    (seen,) = server.seen
    assert_only_text(shown(seen.body), message)
    assert "allow_mentions" not in seen.body and b"http" not in seen.raw.replace(b"https(:)", b"")


def test_mail_and_a_webhook_get_no_markup_and_no_new_header(team, serve):
    message, hook = message_for(team, MARKUP), Webhook(serve)
    with smtp_server() as mailbox:
        for url in hook.url, mailbox.url, f"{mailbox.url}&format=html":
            assert send(url, message.status, message.title, message.body) is None

    as_text, as_html = mailbox.messages
    assert as_text["Subject"] == "Fleet run 20260101-000000-0000000 is waiting for approval"
    assert as_text["Bcc"] is None and as_text.get_content_type() == "text/plain"
    page = as_html.get_body(["html"]).get_content()
    assert re.findall(r"<(\w+)", page) == ["pre"]
    for shown in hook.messages[0]["message"], as_text.get_content(), html.unescape(page):
        assert_only_text(shown, message)


def test_a_key_is_redacted_before_the_cut_and_no_command_is_cut(team):
    message = message_for(team, *("x" * length + KEY for length in range(270, 300)))

    assert KEY[:4] not in message.body and "(redacted:MODEL_KEY)" in message.body
    assert len(message.title + message.body) < 2000 and len(message.topics) == 30
    assert "There is more than fits here." in message.body and message.body.endswith(str(team.home))


@given(st.lists(st.sampled_from([*"*_`~[]()<>!&#;:/@\\\n“”", " ", "a", "é", "http", "amp"])).map("".join))
def test_quoted_text_renders_as_itself(text):
    quoted = plain(text, Secrets(), 80)

    rendered = MarkdownIt().enable("strikethrough").renderInline(quoted)

    assert rendered == html.escape(quoted, quote=False).replace('"', "&quot;")
    assert len(quoted) <= 82 and not re.search("[@\n“”]|://", quoted[1:-1])
