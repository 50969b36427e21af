"""Workspaces for the tests of this package."""

import asyncio
import functools
import os
import subprocess

from fleet.workspace import open_workspace


def in_loop(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        return asyncio.run(test(*args, **kwargs))

    return run


def opened(root, home=None, sandbox="auto", run="1"):
    """The workspace at `root`, as a run in `home` opens it. By default the home lies beside it."""
    home = home or root.parent / "home"
    root.mkdir(parents=True, exist_ok=True)
    protected = tuple(home / name for name in ("agents", "evals", "state"))
    return open_workspace(root, store=home / "state/runs" / run, protected=protected, sandbox=sandbox)


def git(folder, *words, stdin=b""):
    settings = ["-c", "user.name=T", "-c", "user.email=t@example.com", "-c", "protocol.file.allow=always"]
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(
        ["git", *settings, *map(str, words)], cwd=folder, env=env, input=stdin, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout)


def committed(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Start")
    return folder


def shell(folder, script):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


def contents(root):
    """Everything under `root`: a link's target, None for a folder, else the bytes and whether it runs."""

    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return None if path.is_dir() else (path.read_bytes(), bool(path.stat().st_mode & 0o100))

    return {path.relative_to(root).as_posix(): describe(path) for path in root.rglob("*")}


async def edited(workspace, key, script):
    """A copy in which a script has run, and its patch."""
    copy = await workspace.fork(key)
    shell(copy.root, script)
    return copy, await copy.changes()


EVERY_KIND = {
    "text.txt": "one\ntwo\nthree\n",
    "image.bin": b"\x00\x01\xff",
    "old name.txt": "moved\n",
    "gone/last.txt": "bye\n",
    "tool.sh": "echo hi\n",
    "to_folder": "file\n",
    "to_file/inner.txt": "inner\n",
    "to_link/inner.txt": "inner\n",
    "relinked": "file\n",
}
EVERY_CHANGE = r"""
    printf 'one\n2\r\nthree' > text.txt; printf '\000\002' > image.bin; mv 'old name.txt' 'né "w".txt'
    rm -r gone; chmod +x tool.sh; : > empty; printf 'caf\351\n' > latin.txt
    rm to_folder; mkdir to_folder; echo in > to_folder/a; rm -r to_file; echo flat > to_file
    rm -r to_link; ln -s to_folder to_link; rm relinked; ln -s text.txt relinked
"""
