"""Opening a baseline, from a file or from git."""

import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.evals.scorecard.baseline import read_baseline
from fleet.evals.scorecard.file import parse_scorecard
from fleet.types.errors import FleetError
from tests.support.scorecards import card, cards, case, row

GOOD = card(row(é="passed", b="failed"))
TEXT = json.dumps(GOOD.to_json(), indent=2, ensure_ascii=False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_baseline_opens_however_it_was_saved(encoding):
    assert parse_scorecard("old", TEXT.replace("\n", "\r\n").encode(encoding)) == GOOD


@given(cards(st.text(min_size=1)))
def test_what_is_written_reads_back(one):
    assert parse_scorecard("old", json.dumps(one.to_json()).encode()).to_json() == one.to_json()


def test_a_failing_command_leaves_no_churn_in_a_baseline():
    def stored(folder, trial, seconds):
        detail = f"/tmp/fleet-cases-{folder}/trial-{trial}/workspace/a.py:3: 2.5 != 3; 1 failed in {seconds}s"
        return case("a", "failed", detail=detail, seconds=seconds).to_json()

    assert stored("2eafqzyy", 2, 0.03) == stored("t9877p_q", 11, 1.2)
    assert stored("2eafqzyy", 2, 0.03)["detail"] == "/tmp/…/workspace/a.py:3: 2.5 != 3; 1 failed in …s"


def test_optional_keys_may_be_missing_and_unknown_ones_present():
    rows = [{"agent": "bot", "usage": {}, "owner": 1, "cases": [{"name": "a", "verdict": "passed", "x": []}]}]
    read = parse_scorecard("old", json.dumps({"version": 1, "rows": rows, "diff": {}}).encode())
    assert read.rows[0].cases == row(a="passed").cases


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('"version": 1', '"version": 2', "newer Fleet"),
        ('"verdict": "failed"', '"verdict": "fail"', '"verdict" must be one of'),
        ('"passes": 0', '"passes": "0"', '"passes" must be a whole number'),
        ('"files": {}', "<<<<<<< HEAD", "not valid JSON"),
        ('"capabilities": []', '"capabilities": [1]', "a capability must be text"),
    ],
)
def test_a_broken_baseline_is_refused_with_its_line(old, new, fault):
    line = TEXT[: TEXT.index(old)].count("\n") + 1
    with pytest.raises(FleetError, match=f"^old:{line}: .*{fault}"):
        parse_scorecard("old", TEXT.replace(old, new).encode())


@pytest.mark.parametrize("content", [b"", b"[]", b"null", b"{}", b'{"rows": [1]}', b"\xff\xff", b"[" * 10**5])
def test_what_is_no_scorecard_is_refused(content):
    with pytest.raises(FleetError, match=r"^old:1: "):
        parse_scorecard("old", content)


def git(*words):
    subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words], check=True)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """`topic` is checked out. It left `main` at a baseline with the row `base`, and both have moved on."""
    path = tmp_path / "origin"
    (path / "home").mkdir(parents=True)
    monkeypatch.chdir(path)
    git("init", "-qb", "main")
    for agent, then in (
        ("base", ["branch", "topic"]),
        ("later", ["checkout", "-q", "topic"]),
        ("own", ["log"]),
    ):
        (path / "home/old.json").write_text(json.dumps(card(row(agent)).to_json()))
        git("add", ".")
        git("commit", "-qm", agent)
        git(*then)
    return path


def test_a_git_ref_is_read_at_the_merge_base(repository, monkeypatch):
    assert read_baseline("main:home/old.json").rows[0].agent == "base"
    monkeypatch.chdir(repository / "home")
    assert read_baseline("main:old.json").rows[0].agent == "base"
    with pytest.raises(FleetError, match="no such file at"):
        read_baseline("main:other.json")
    with pytest.raises(FleetError, match="no merge base of mian"):
        read_baseline("mian:old.json")


def test_a_shallow_clone_is_told_a_fetch_that_works(repository, monkeypatch):
    git("clone", "-q", "--depth=1", repository.as_uri(), "../clone")
    monkeypatch.chdir(repository.parent / "clone")
    with pytest.raises(FleetError, match="shallow") as refusal:
        read_baseline("origin/main:home/old.json")
    git(*str(refusal.value).split("Run: git ")[1].split(" (")[0].split())
    assert read_baseline("origin/main:home/old.json").rows[0].agent == "base"
