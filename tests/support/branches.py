"""A team whose workspace is a git repository, with a coder that writes the files that its task names."""

import json
import os
import shutil
import subprocess

from tests.support.files import write
from tests.support.server import call
from tests.support.team import tagged

# The developer's own git settings play no part.
PLAIN_GIT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
BRANCH = "fleet/work"


def git(folder, *words):
    done = subprocess.run(["git", *words], cwd=folder, env={**os.environ, **PLAIN_GIT}, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().removesuffix("\n")


def commit(folder, files, message="A change"):
    write(folder, files)
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", message)
    return git(folder, "rev-parse", "HEAD")


def repository(folder, files=None):
    folder.mkdir(exist_ok=True)
    git(folder, "init", "-qb", "main")
    with (folder / ".git/config").open("a") as config:
        config.write("[user]\nname = Test\nemail = test@example.com\n")
    return commit(folder, files, "Start") if files else None


def commit_elsewhere(folder, files, branch=BRANCH):
    """Commit to the branch as someone else would, in a worktree of their own."""
    other = folder.parent / "elsewhere"
    git(folder, "worktree", "add", "-q", other, branch)
    made = commit(other, files, "Theirs")
    git(folder, "worktree", "remove", other)
    return made


def parts_on(folder, branch=BRANCH):
    """The part of each commit that the branch has and main lacks, oldest first. Others' commits give ""."""
    form = "--format=%(trailers:key=Fleet-Part,valueonly,separator=%x2C)"
    return git(folder, "log", "--reverse", form, f"main..{branch}").split("\n")


def writing(**files):
    """A task for `coder`."""
    return json.dumps(files)


def coder(seen):
    files = json.loads(tagged(seen, "task"))
    return "Done." if seen.turn else [call("write_file", path=k, content=v) for k, v in files.items()]


def git_wrapper(folder, script):
    """Return the variables under which this shell script runs once, in place of `git update-ref`."""
    real, program = shutil.which("git"), folder / "bin/git"
    once = (
        f'case " $* " in *" update-ref "*) if mkdir {folder}/bin/used 2>/dev/null; then {script}; fi;; esac'
    )
    write(folder, {"bin/git": f'#!/bin/sh\nGIT={real}\n{once}\nexec {real} "$@"\n'})
    program.chmod(0o755)
    return {"PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"}
