"""`fleet add` with someone else's agent, from folders and local git repositories."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from fleet.setup.source_record import read_record
from fleet.setup.sources import MAX_BYTES, Source
from tests.support.files import write
from tests.support.server import Http
from tests.support.terminal import on_screen

TOOL = '''import pathlib
from fleet import tool
pathlib.Path({ran!r}).touch()

@tool(effect="read")
def peek() -> str:
    """Peek."""
    return "seen"
'''
SCOUT = {
    "instructions.md": "Look.\n",
    "agent.yaml": "description: Looks.\n",
    "policy.yaml": "tools: {peek: allow, read_file: {paths: [docs/**]}}\n",
    "notes.md": "Theirs.\n",
}


def git(folder, *words):
    who = "-c", "user.name=test", "-c", "user.email=test@example.com"
    return subprocess.run(
        ["git", *who, *words], cwd=folder, check=True, capture_output=True, text=True
    ).stdout


def commit(repository):
    git(repository, "add", "-A")
    git(repository, "commit", "-qm", "Change")
    return git(repository, "rev-parse", "HEAD").strip()


@pytest.fixture
def scout(tmp_path):
    """An agent's folder in a repository. Importing its tool would leave the file `ran`."""
    folder = write(
        tmp_path / "théir repo/team/scout", SCOUT | {"tools/peek.py": TOOL.format(ran=str(tmp_path / "ran"))}
    )
    git(folder.parents[1], "init", "-q")
    yield folder
    assert not (tmp_path / "ran").exists()


def test_an_agent_is_shown_agreed_to_and_updated_around_the_users_edits(team, scout, tmp_path):
    repository, here = scout.parents[1], team.home / "agents/scout"
    write(scout, {".gitattributes": "* filter=mark\n", ".env": "KEY=theirs", "run.sh": "true\n"})
    (scout / "run.sh").chmod(0o755)
    (scout / "alias.md").symlink_to("notes.md")
    first, url = commit(repository), f"{repository.as_uri()}#team/scout"
    hooks = write(tmp_path / "hooks", {"reference-transaction": f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
    (hooks / "reference-transaction").chmod(0o755)
    settings = f'[filter "mark"]\nsmudge = touch {tmp_path}/ran\n[core]\nhooksPath = {hooks}\n'
    env = {"GIT_CONFIG_GLOBAL": str(write(tmp_path, {"gitconfig": settings}) / "gitconfig")}

    assert "#team/scout" in team.fleet("add", repository.as_uri(), "--name", "scout").err
    unasked = team.fleet("add", url, stdin="y\n")
    assert unasked.code == 1 and "--yes" in unasked.err and not here.exists()
    assert "own code in agents/scout/tools/peek.py, not sandboxed" in unasked.out
    added = team.fleet("add", url, "--yes", "--json", env=env).json
    assert (added["applied"], added["commit"], read_record(here).commit) == (True, first, first)
    assert os.access(here / "run.sh", os.X_OK) and not (here / ".env").exists()
    assert (here / "alias.md").read_text() == "Theirs.\n" and not (here / "alias.md").is_symlink()
    assert "scout" in team.fleet("list", "--json").json["agents"][0]["subagents"]
    assert "up to date" in team.fleet("add", "--update", "scout").out

    write(here, {"instructions.md": "Look my way.\n", "notes.md": "Mine.\n"})
    model = "model: {name: m, base_url: 'http://127.0.0.1:9/v1', api_key_env: MY_KEY}\n"
    policy = "tools: [peek, read_file, bash]\n"
    write(
        scout,
        {"instructions.md": "Look hard.\n", "policy.yaml": policy, "agent.yaml": SCOUT["agent.yaml"] + model},
    )
    (scout / "run.sh").unlink()
    commit(repository)
    shown = team.fleet("add", "--update", "scout", "--json").json
    assert not shown["applied"] and (here / "policy.yaml").read_text() == SCOUT["policy.yaml"]
    assert shown["wider"][:2] == ["bash (new)", "read_file (was: read_file path=docs/**)"]
    assert "sends it your MY_KEY" in shown["wider"][2]
    assert {each["path"]: each["status"] for each in shown["changes"]} == {
        "agent.yaml": "changed",
        "instructions.md": "kept",
        "policy.yaml": "changed",
        "run.sh": "removed",
    }
    left_by_a_kill = write(here, {".policy.yaml.0123abcd.tmp": "too"}) / ".policy.yaml.0123abcd.tmp"
    assert "the name of one agent" in team.fleet("add", "--update").err
    assert "+Look hard." in team.fleet("add", "--update", url, "--yes").out
    now = [(here / name).read_text() for name in ("instructions.md", "notes.md", "policy.yaml")]
    assert now == ["Look my way.\n", "Mine.\n", policy] and not (here / "run.sh").exists()
    assert not left_by_a_kill.exists()


def test_a_terminal_is_asked_and_what_was_shown_is_what_is_added(team, scout):
    for answer, code in ("n", 1), ("y", 0):
        write(scout, SCOUT)
        with on_screen(team, "add", str(scout)) as screen:
            screen.until(r"Add scout\?")
            write(scout, {"policy.yaml": "tools: [bash]"})
            screen.type(answer)
            assert screen.finish() == code
        assert (team.home / "agents/scout").exists() == (answer == "y")
    assert (team.home / "agents/scout/policy.yaml").read_text() == SCOUT["policy.yaml"]
    assert "changed: policy.yaml" in team.fleet("add", "--update", "scout").out


def test_what_is_unsafe_or_broken_is_refused(team, scout, tmp_path):
    repository = scout.parents[1]

    def refusal(*words):
        ran = team.fleet("add", *words, "--yes")
        assert ran.code == 2 and not (team.home / "agents/scout").exists()
        return ran.err

    assert "does not fetch" in refusal(f"ext::touch {tmp_path}/ran")
    assert "already exists" in refusal(str(scout), "--name", "writer")
    (scout / "key.md").symlink_to("../../../gitconfig")
    first = commit(repository)
    for source in str(scout), f"{repository.as_uri()}#team/scout":
        assert "key.md is a link" in refusal(source)
    (scout / "key.md").unlink()
    git(repository, "update-index", "--add", "--cacheinfo", f"160000,{first},team/scout/vendor")
    git(repository, "commit", "-qm", "Add a submodule")
    assert "submodule" in refusal(f"{repository.as_uri()}#team/scout")
    assert "no folder" in refusal(f"{repository.as_uri()}#nowhere")
    write(scout, {"policy.yaml": "tools: [raed_file]"})
    assert "policy.yaml:1: unknown tool" in refusal(str(scout))
    os.truncate(scout / "notes.md", MAX_BYTES + 1)
    assert "20,000,000 bytes" in refusal(str(scout))


def test_credentials_are_neither_shown_nor_recorded(team, scout, serve, tmp_path):
    host = serve(lambda seen: Http(404)).url.split("/")[2]
    url = f"http://sam:hunter2@{host}/team.git?token=hunter3"
    ran = team.fleet("add", f"{url}#team/scout")
    assert ran.code == 2 and "cannot fetch" in ran.err and "hunter" not in ran.err
    commit(scout.parents[1])
    rewrite = f'[url "{scout.parents[1].as_uri()}"]\ninsteadOf = "{url}"\n'
    env = {"GIT_CONFIG_GLOBAL": str(write(tmp_path, {"gitconfig": rewrite}) / "gitconfig")}
    ran = team.fleet("add", f"{url}#team/scout", "--yes", env=env)
    assert ran.code == 0 and "hunter" not in ran.out
    assert (
        json.loads((team.home / "agents/scout/.source.json").read_text())["source"]
        == f"http://{host}/team.git"
    )


def test_a_source_record_of_version_1_opens_and_a_newer_one_is_refused(team):
    here = team.home / "agents/writer"
    shutil.copy(Path(__file__).parents[1] / "formats/source-v1/.source.json", here)
    assert read_record(here).source_from(team.home) == Source("https://example.com/team.git", "agents/scout")
    write(here, {".source.json": '{"version": 2}'})
    assert "Upgrade Fleet" in team.fleet("add", "--update", "writer").err
