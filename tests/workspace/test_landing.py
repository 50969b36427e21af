import asyncio
import itertools
import os
import signal
import sys

import pytest

from fleet.store.journal import Journal
from fleet.store.records import Conflict, Landed
from fleet.store.steps import Step
from fleet.types.errors import FleetError
from fleet.types.work import FileChange
from fleet.workspace import land, resume_landing
from tests.support.files import write
from tests.workspace.places import (
    EVERY_CHANGE,
    EVERY_KIND,
    committed,
    contents,
    edited,
    in_loop,
    opened,
    shell,
)


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "p", EVERY_KIND)


@pytest.fixture
def step(tmp_path):
    journal = Journal.open(tmp_path / "journal")
    yield Step(journal)
    journal.close()


@pytest.mark.parametrize("prepare", [committed, str])
@in_loop
async def test_every_kind_of_change_lands(root, step, prepare):
    (root / "text.txt").chmod(0o600)
    prepare(root)
    history = contents(root / ".git")
    workspace = opened(root)
    copy, patch = await edited(workspace, "a", EVERY_CHANGE)
    assert await land(copy, patch, workspace, step / "a") == Landed(patch)
    assert contents(root / ".git") == history
    shell(root, "rm -rf .git")
    assert contents(root) == contents(copy.root)
    assert (root / "text.txt").stat().st_mode & 0o777 == 0o600


@in_loop
async def test_two_runs_and_the_user_all_keep_their_lines(root, step):
    first, second = opened(root), opened(root, run="2")
    one = await edited(first, "a", r"printf '1\ntwo\nthree\n' > text.txt")
    two = await edited(second, "a", r"printf 'one\n2\nthree\n' > text.txt; chmod +x text.txt")
    write(root, {"text.txt": "one\ntwo\n3\n"})
    await asyncio.gather(land(*one, first, step / "a"), land(*two, second, Step(Journal(), "a")))
    assert contents(root)["text.txt"] == (b"1\n2\n3\n", True)


@pytest.mark.parametrize(
    ("agent", "user"),
    [
        ("echo a > text.txt", "echo u > text.txt"),
        ("mv text.txt renamed", "echo u >> text.txt"),
        ("echo a >> text.txt", "rm text.txt"),
        ("echo a > new", "echo u > new"),
        ("echo a > new", "echo u > new; echo new > .gitignore"),
        ("echo a > new", "mkdir new; echo u > new/.env"),
        ("echo a >> image.bin", r"printf '\000' > image.bin"),
        ("rm -r to_file; echo a > to_file", "echo u > to_file/mine"),
        ("mkdir new; echo a > new/a", "echo u > new"),
        ("echo a > gone/new", "rm -r gone; ln -s ../outside gone"),
        ("echo a > gone/last.txt", "mv gone/last.txt ../outside; ln -s ../../outside/last.txt gone"),
    ],
)
@in_loop
async def test_a_conflict_changes_nothing(root, step, agent, user):
    outside = write(root.parent / "outside", {"a": "x"})
    workspace = opened(root)
    copy, patch = await edited(workspace, "a", f"echo fine > aaa; {agent}")
    shell(root, user)
    before = contents(root), contents(outside)
    conflict = await land(copy, patch, workspace, step / "a")
    assert isinstance(conflict, Conflict)
    assert await resume_landing(workspace, step / "a") == conflict
    assert (contents(root), contents(outside)) == before


@pytest.mark.parametrize(
    "path", ["../out", "{}/out", "agents/a", "x/.env", ".git/hooks/h", "link/out", "a//b"]
)
@in_loop
async def test_a_patch_cannot_write_to_a_protected_place_or_outside(root, step, path):
    workspace = opened(root, home=root)
    copy, (link, file) = await edited(workspace, "a", f"ln -s {root.parent} link; echo x > z")
    patch = (link, FileChange(path.format(root.parent), None, file.after))
    assert isinstance(await land(copy, patch, workspace, step / "a"), Conflict)
    with pytest.raises(FleetError):
        await copy.sibling("t", patch)
    assert workspace.files() == sorted(EVERY_KIND)
    assert not (root.parent / "out").exists()


@in_loop
async def test_patches_that_fail_together_do_not_both_land(root, step):
    seen = []

    async def recheck(combined, patch):
        seen.append(patch)
        assert await combined.changes() == patch
        return "both" if {"a", "b"} <= set(combined.files()) else None

    # Two runs, so that only the lock on the folder keeps them apart.
    runs = {name: opened(root, run=name) for name in "ab"}
    work = {name: await edited(runs[name], name, f"touch {name}") for name in runs}
    ends = await asyncio.gather(*(land(*work[name], runs[name], step / name, recheck) for name in runs))
    assert ends.count(Conflict("both")) == len(seen) == 1
    assert (root / "a").exists() != (root / "b").exists()


@in_loop
async def test_a_file_saved_during_the_recheck_is_merged_and_checked_again(root, step):
    seen = []

    async def recheck(combined, patch):
        seen.append((combined.root / "text.txt").read_text())
        write(root, {"text.txt": "one\ntwo\n3\n"})

    workspace = opened(root)
    copy, patch = await edited(workspace, "a", r"printf '1\ntwo\nthree\n' > text.txt")
    write(root, {"other": "x"})
    await land(copy, patch, workspace, step / "a", recheck)
    assert seen == ["1\ntwo\nthree\n", "1\ntwo\n3\n"]
    assert (root / "text.txt").read_text() == seen[-1]


@in_loop
async def test_a_finished_landing_is_not_made_again(root, step):
    workspace = opened(root)
    copy, patch = await edited(workspace, "a", r"""echo x > "$(printf 'caf\351')" """)
    assert await resume_landing(workspace, step / "a") is None
    await land(copy, patch, workspace, step / "a")
    shell(root, "rm caf*")
    assert await land(copy, patch, opened(root), Step(Journal.read(step.journal.path), "a")) == Landed(patch)
    assert workspace.files() == sorted(EVERY_KIND)


@in_loop
async def test_a_copy_forked_again_gets_its_landings_back_in_order(root, step):
    outer = await opened(root).fork("outer")
    for name in "ab":
        copy, patch = await edited(outer, name, f"echo {name} >> text.txt; touch {name}")
        await land(copy, patch, outer, step / name)
    wanted = await outer.changes()
    outer = await opened(root).fork("outer")
    assert await outer.changes() == ()
    assert await land(copy, patch, outer, step / "b") == Landed(patch)
    assert isinstance(await resume_landing(outer, step / "a"), Landed)
    assert await outer.changes() == wanted
    assert (root / "text.txt").read_text() == EVERY_KIND["text.txt"]


@in_loop
async def test_a_restored_copy_gets_its_landings_back_one_by_one_but_for_the_forgotten(root, step):
    outer = await opened(root).fork("outer")
    for name in "abc":
        await land(*await edited(outer, name, f"touch {name}"), outer, step / name)
    await (step / "a/landed").forget()
    await (step / "a/intent").forget()
    await outer.restore(())
    for name, held in ("b", ["b"]), ("b", ["b"]), ("c", ["b", "c"]):
        assert isinstance(await resume_landing(outer, step / name), Landed)
        assert [change.path for change in await outer.changes()] == held


class CountingJournal(Journal):
    looks = 0

    def get(self, key):
        self.looks += 1
        return super().get(key)

    def below(self, key):
        self.looks += len(found := super().below(key))
        return found


@in_loop
async def test_a_late_landing_reads_no_more_of_the_journal_than_an_early_one(root):
    workspace, journal, looks = opened(root), CountingJournal(), []
    for name in "abcdef":
        journal.looks = 0
        await land(*await edited(workspace, name, f"touch {name}"), workspace, Step(journal, name))
        looks.append(journal.looks)
    assert looks[-1] == looks[1]
    assert set("abcdef") <= set(workspace.files())


async def land_from_disk(root, patch, before_landing=lambda: None):
    workspace, journal = opened(root), Journal.open(root.parent / "journal")
    copy = await workspace.fork("a")
    before_landing()
    try:
        return await land(copy, patch, workspace, Step(journal, "a"))
    finally:
        journal.close()


def killed_while_landing(root, patch, events, count):
    """Land in a child that sends itself SIGKILL just before its `count`th such event."""
    seen = itertools.count(1)

    def die(event, arguments):
        if event in events and next(seen) == count:
            os.kill(os.getpid(), signal.SIGKILL)

    if not (child := os.fork()):
        try:
            asyncio.run(land_from_disk(root, patch, lambda: sys.addaudithook(die)))
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def test_a_landing_killed_at_any_write_ends_whole(tmp_path):
    events = {"os.rename", "os.remove", "os.rmdir", "os.symlink"}
    for count in itertools.count(1):
        root = write(tmp_path / str(count) / "p", EVERY_KIND)
        copy, patch = asyncio.run(edited(opened(root), "a", EVERY_CHANGE))
        wanted = contents(copy.root)
        killed = killed_while_landing(root, patch, events, count)
        assert asyncio.run(land_from_disk(root, patch)) == Landed(patch)
        assert contents(root) == wanted
        if not killed:
            break
    assert count > len(patch)


@pytest.mark.parametrize("renames", [1, 6, 9])
def test_a_cut_landing_is_taken_back_if_the_user_edits_the_same_line(root, renames):
    _, patch = asyncio.run(edited(opened(root), "a", EVERY_CHANGE + "echo agent > zzz"))
    wanted = contents(root) | {"zzz": (b"user", False)}
    assert killed_while_landing(root, patch, {"os.rename"}, renames)
    write(root, {"zzz": "user"})
    assert isinstance(asyncio.run(land_from_disk(root, patch)), Conflict)
    assert contents(root) == wanted
