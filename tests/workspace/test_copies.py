import os
import shutil
import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.types.errors import FleetError, Stop, ToolError
from tests.support.files import write
from tests.workspace.places import (
    EVERY_CHANGE,
    EVERY_KIND,
    committed,
    contents,
    edited,
    git,
    in_loop,
    opened,
    shell,
)


@in_loop
async def test_a_copy_holds_uncommitted_work_and_leaves_no_trace(tmp_path):
    root = committed(write(tmp_path / "p", {"a": "old", "deleted": "x", "kept.log": "x", ".env": "KEY=hush"}))
    write(root, {"a": "new", "untracked": "x", ".gitignore": "*.log\nbuild/", "b.log": "x", "build/out": "x"})
    shell(root, "rm deleted; mkdir empty; mkfifo pipe")
    before = contents(root / ".git")
    copy = await opened(root).fork("a")
    assert sorted(contents(copy.root)) == [".gitignore", "a", "empty", "kept.log", "untracked"]
    assert (copy.root / "a").read_text() == "new"
    assert await copy.changes() == ()
    await copy.discard()
    assert not copy.root.exists()
    assert contents(root / ".git") == before
    assert not any(b"hush" in file.read_bytes() for file in (tmp_path / "home").rglob("*") if file.is_file())


def test_a_subfolder_obeys_the_repositorys_rules_unless_it_is_ignored_itself(tmp_path):
    files = {".gitignore": "*.log\n/app/out/\n.demo/", "app/a": "x", "app/b.log": "x", "app/out/c": "x"}
    root = committed(write(tmp_path / "p", {**files, ".demo/x/a": "x", ".demo/x/b.log": "x"}))
    assert opened(root / "app").files() == ["a"]
    assert opened(root / ".demo/x").files() == ["a", "b.log"]


@in_loop
async def test_a_copy_needs_no_git(tmp_path, monkeypatch):
    root = committed(write(tmp_path / "p", {".gitignore": "*.log", "a": "x", "b.log": "x"}))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert (await opened(root).fork("a")).files() == [".gitignore", "a"]


PIECES = st.sampled_from(["a", "b", "*", "**", "*.x", "?", "[ab]", "[^a]", "c.x", r"\#"])
LINES = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "", "!", "/", "!/", "#"]),
    st.lists(PIECES, min_size=1, max_size=3).map("/".join),
    st.sampled_from(["", "", "/", " ", "\r"]),
)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    names = ["c.x", "#", "a/c.x", "a/a", "a/b/c.x", "a/b/a/b", "b/a/c.x", "b/b"]
    root = write(tmp_path_factory.mktemp("ignores") / "p", dict.fromkeys(names, "x"))
    git(root, "init", "-q")
    return root


@given(st.lists(LINES, max_size=4), st.lists(LINES, max_size=2))
def test_ignore_rules_mean_what_they_mean_to_git(repository, outer, inner):
    write(
        repository,
        {".gitignore": "\n".join([*outer, ""]).encode(), "a/.gitignore": "\n".join([*inner, ""]).encode()},
    )
    assert opened(repository).files() == sorted(
        git(repository, "ls-files", "-o", "--exclude-standard").split()
    )


@in_loop
async def test_caches_keys_and_ignored_files_never_enter_a_patch(tmp_path):
    root = write(tmp_path / "p", {"a.py": "x", ".gitignore": "out/"})
    script = """mkdir -p x/__pycache__ .pytest_cache out agents .git/hooks node_modules
        for f in x/__pycache__/a.pyc .pytest_cache/v out/o agents/a .git/hooks/h node_modules/m x/.env x/real
        do echo x > $f; done"""
    copy, patch = await edited(opened(root, home=root), "a", script)
    assert [change.path for change in patch] == ["x/real"]
    with pytest.raises(ToolError, match="never reach the workspace"):
        copy.resolve("out/report.md", write=True)


@in_loop
async def test_an_edit_that_keeps_size_and_time_is_seen(tmp_path):
    root = write(tmp_path / "p", {"a": "1\n"})
    _, patch = await edited(opened(root), "a", "cp -p a ../was; sleep .02; echo 2 > a; touch -r ../was a")
    assert [change.path for change in patch] == ["a"]


@in_loop
async def test_the_same_key_gives_a_clean_copy_of_the_same_base(tmp_path):
    root = write(tmp_path / "p", EVERY_KIND)
    before = contents(root)
    shell(
        (await opened(root).fork("a")).root,
        EVERY_CHANGE + "mkdir -p .git locked/in; chmod 0 locked/in; chmod 500 locked",
    )
    write(root, {"text.txt": "the user moved on"})
    assert contents((await opened(root).fork("a")).root) == before
    assert contents((await opened(root).fork("b")).root) == contents(root)


@in_loop
async def test_a_patch_can_be_restored_twinned_and_given_to_git(tmp_path):
    root = write(tmp_path / "p", EVERY_KIND)
    copy, patch = await edited(opened(root), "a", EVERY_CHANGE)
    wanted = contents(copy.root)
    workspace = opened(root)
    again = await workspace.fork("a")
    await again.restore(patch)
    twin = await again.sibling("t", patch)
    assert await again.changes() == await twin.changes() == patch
    assert contents(twin.root) == wanted
    git(root, "apply", stdin=workspace.diff(patch).encode())
    assert contents(root) == wanted


@in_loop
async def test_a_file_over_the_limit_is_borrowed_and_cannot_be_added(tmp_path):
    root = write(tmp_path / "p", {"big": ""})
    os.truncate(root / "big", 101 * 2**20)
    copy = await opened(root).fork("a")
    assert await copy.changes() == ()
    assert copy.resolve("big").stat().st_size == 101 * 2**20
    os.truncate(write(copy.root, {"new": ""}) / "new", 101 * 2**20)
    with pytest.raises(Stop, match="new is over 100 MB"):
        await copy.changes()


@in_loop
async def test_a_store_that_cannot_be_used_is_a_clear_error(tmp_path):
    root = write(tmp_path / "p", {"a": "x"})
    await opened(root).fork("a")
    database = sqlite3.connect(tmp_path / "home/state/runs/1/blobs.db")
    database.execute("PRAGMA user_version = 2")
    database.close()
    with pytest.raises(FleetError, match="needs a newer Fleet"):
        await opened(root).fork("a")
    shutil.rmtree(tmp_path / "home")
    write(tmp_path, {"home/state": "a file"})
    with pytest.raises(FleetError, match=r"blobs\.db"):
        await opened(root).fork("a")


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads everything")
@in_loop
async def test_a_locked_file_does_not_pass_for_deleted(tmp_path):
    with pytest.raises(Stop, match="a was left unreadable"):
        await edited(opened(write(tmp_path / "p", {"a": "x"})), "a", "chmod 0 a")
