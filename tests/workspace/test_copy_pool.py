"""Large copies are reused, and nothing of their last use shows."""

import asyncio
import gc
import os

import pytest

from fleet.workspace.copy_pool import WORTH_KEEPING
from tests.support.files import write
from tests.workspace.places import EVERY_CHANGE, EVERY_KIND, committed, contents, in_loop, opened, shell

TRACES = """
    cp -p many/1 ../was; sleep .02; echo 2 > many/1; touch -r ../was many/1
    chmod 400 many/2; ln -f many/3 many/4; touch many/5; echo '*' > many/.gitignore; echo x > many/hidden
    echo x > .env; mkdir -p node_modules/x __pycache__ locked/in; chmod 0 locked/in; chmod 600 locked many
"""


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "p", EVERY_KIND | {f"many/{n}": "1\n" for n in range(WORTH_KEEPING)})


@in_loop
async def test_a_reused_copy_is_as_good_as_new_and_spares_go_with_the_workspace(root):
    workspace = opened(root)
    write(workspace.context.copies, {"spares-of-a-killed-run/a": "x"})
    used = await workspace.fork("a")
    untouched = (used.root / "many/0").stat()
    shell(used.root, EVERY_CHANGE + TRACES)
    await used.discard()
    write(root, {"many/6": "the user moved on"})
    copy = await workspace.fork("b")
    assert (copy.root / "many/0").stat().st_ctime_ns == untouched.st_ctime_ns
    assert contents(copy.root) == contents(root)
    looks = {(s.st_mode, s.st_nlink, s.st_mtime_ns) for s in map(os.stat, copy.root.glob("many/*"))}
    assert looks == {(untouched.st_mode, 1, untouched.st_mtime_ns)}
    assert await copy.changes() == ()

    await copy.discard()
    await used.discard()
    copies = workspace.context.copies
    del workspace, used, copy
    # A thread holds on to its last piece of work for a moment after handing back the result.
    await asyncio.get_running_loop().shutdown_default_executor()
    gc.collect()
    assert list(copies.iterdir()) == []


@in_loop
async def test_a_copy_gets_the_history_of_its_own_base_and_no_other_copys_commits(root):
    workspace = opened(committed(root))
    used = await workspace.fork("a")
    assert (await used.run("echo 2 > many/0; git commit -qam Mine")).exit_code == 0
    await used.discard()
    look = "git log --all --format=%s; git status --short; git show HEAD:many/0"
    for key, text in (("b", "1\n"), ("c", "3\n")):
        write(root, {"many/0": text})
        copy = await workspace.fork(key)
        assert (await copy.run(look)).output == f"The workspace\n{text}"
        await copy.discard()
