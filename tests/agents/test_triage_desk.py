"""triage-desk against exports, and a stand-in for GitHub on loopback."""

import json
import time

import pytest

from tests.support import online
from tests.support.server import Http, call

TOKEN = {"MY_TOKEN": "s3cret"}


def issue(number, title, *labels, **more):
    names = [{"name": label} for label in labels]
    return {"number": number, "title": title, "body": None, "state": "open", "labels": names, **more}


NEW = [issue(14, "Crash when exporting to PDF"), issue(13, "Fix PDF export crash", pull_request={})]
OLD = [issue(12, "Typo in the README"), issue(11, "PDF export crashes", "bug", "wontfix", state="closed")]
LABELS = [{"name": name} for name in ("bug", "documentation", "duplicate", "area: pdf", "wontfix")]


@pytest.fixture
def github(serve):
    def answer(seen):
        path = seen.path.partition("?")[0].removeprefix("/v1/repos/o/r/")
        if server.first:
            return server.first.pop(0)
        if seen.method == "POST":
            return Http(201, {"html_url": f"{server.origin}/comment"})
        if path == "issues":
            return Http(body=NEW, headers={"Link": f'<{server.url}/repos/o/r/older>; rel="next"'})
        return Http(body={"older": OLD, "labels": LABELS, "issues/14": NEW[0], "issues/13": NEW[1]}[path])

    server = serve(answer)
    server.first = []
    server.vars = {"github_repo": "o/r", "github_api": server.url, "github_token_env": "MY_TOKEN"}
    server.posts = lambda: [seen.body for seen in server.seen if seen.method == "POST"]
    return server


@pytest.fixture
def desk(team, github):
    return lambda tool="triage_issues", env=TOKEN, **arguments: online.use(
        team, "triage-desk", github.vars, tool, env, **arguments
    )


def test_pages_are_followed_and_duplicates_and_labels_are_found(desk, github):
    lines = desk().content.splitlines()
    assert lines[:2] == ["Issues read from o/r: 3. Need triage: 2.", "Pull requests left out: 1."]
    assert "Likely duplicate of #11 (closed). Labels: bug, duplicate, area: pdf." in lines[2]
    assert lines[3].startswith("- #12 Typo in the README. Labels: documentation.")
    assert {seen.headers["authorization"] for seen in github.seen} == {"Bearer s3cret"}


@pytest.mark.parametrize(
    "first",
    [
        Http(403, {"message": "secondary rate limit"}, {"Retry-After": "0"}),
        Http(429, {}, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1"}),
        Http(301, {}, {"Location": "/v1/repos/o/r/issues"}),
    ],
)
def test_a_short_rate_limit_or_a_moved_repository_is_got_past(desk, github, first):
    github.first = [first]
    assert "Need triage: 2" in desk().content


def test_a_long_rate_limit_says_when_to_try_again(desk, github):
    reset = str(int(time.time()) + 3600)
    github.first = [Http(403, {}, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": reset})]
    assert "min. A token in MY_TOKEN" in desk(env={}).content
    assert len(github.seen) == 1


def test_neither_a_redirect_nor_a_link_takes_the_token_elsewhere(desk, github, serve):
    other = serve(lambda seen: Http(body=[]))
    github.first = [
        Http(302, [], {"Location": other.url}),
        Http(200, [], {"Link": f"<{other.url}>; rel=next"}),
    ]
    assert "another host" in desk().content
    assert "another host" in desk().content
    assert other.seen == []


def test_endless_pages_are_cut_off_and_that_is_said(desk, github):
    github.first = [Http(200, OLD, {"Link": f'<{github.url}/more>; rel="next"'})] * 10
    assert "Only the newest issues were read" in desk().content


def test_a_refused_token_is_named_and_not_shown(desk, github):
    github.first = [Http(401, {"message": "Bad credentials s3cret"})]
    said = desk().content
    assert "MY_TOKEN" in said and "s3cret" not in said


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(NEW) + json.dumps(OLD),
        json.dumps([NEW, OLD]),
        json.dumps({"items": NEW + OLD}),
        json.dumps(NEW + OLD).replace("open", "OPEN"),
    ],
    ids=["paginate", "slurp", "search", "gh"],
)
def test_an_export_is_read_as_it_was_saved(team, text, encoding):
    (team.workspace / "issues.json").write_text(text, encoding)
    said = online.use(team, "triage-desk", {}, "triage_issues").content
    assert "3. Need triage: 2." in said and "duplicate of #11" in said


@pytest.mark.parametrize("text", ["", "[{", '[{"title": "x"}]', '{"message": "Not Found"}', None])
def test_a_bad_or_missing_export_says_how_to_make_one(team, text):
    if text is not None:
        (team.workspace / "issues.json").write_text(text)
    outcome = online.use(team, "triage-desk", {}, "triage_issues")
    assert outcome.is_error and "gh issue list" in outcome.content


def test_an_unknown_state_is_refused_and_not_taken_for_closed(team):
    (team.workspace / "issues.json").write_text(
        '[{"number": 7, "title": "x", "labels": [], "state": "opne"}]'
    )
    outcome = online.use(team, "triage-desk", {}, "triage_issues")
    assert outcome.is_error and "#7" in outcome.content and '"opne"' in outcome.content


def test_a_shared_template_makes_no_duplicate(desk, team):
    body = "### Steps to reproduce\n<!-- Say what you did -->\n- [x] I searched the existing issues"
    issues = [issue(1, "Login fails", body=body), issue(2, "Upload fails", body=body)]
    (team.workspace / "a.json").write_text(json.dumps(issues))
    said = desk(export="a.json").content
    assert "Need triage: 2" in said and "duplicate" not in said


def test_one_issue_can_be_read_and_a_pull_request_is_not_one(desk):
    assert "It is closed. Its labels: bug, wontfix." in desk("read_issue", number=11).content
    assert desk("read_issue", number=13).is_error


def test_nothing_is_posted_with_a_new_label_or_no_token_or_to_a_pull_request(desk, github):
    assert "no label urgent" in desk("post_triage", number=14, reply="Hi", labels=["urgent"]).content
    assert "MY_TOKEN is not set" in desk("post_triage", env={}, number=14, reply="Hi").content
    assert "pull request" in desk("post_triage", number=13, reply="Hi").content
    assert github.posts() == []


def test_a_run_posts_only_once_a_person_approves(team, github):
    def script(seen):
        calls = [call("triage_issues"), call("post_triage", number=14, reply="See #11.", labels=["Bug"])]
        return [calls[seen.turn]] if seen.turn < 2 else "\n".join(seen.results)

    assert online.run(team, "triage-desk", github.vars, script, env=TOKEN).json["status"] == "waiting"
    assert github.posts() == []
    assert team.fleet("resume", "--approve", "post_triage", "--json", env=TOKEN).json["status"] == "done"
    assert github.posts() == [{"labels": ["bug"]}, {"body": "See #11."}]
