"""An agent that writes the files that its task names, and reading a workspace back."""

import json
import os

from tests.support.server import call
from tests.support.team import part, tagged


def editor(team, name="editor", **settings):
    """The first line of its task is JSON, from paths to texts. It answers "bad" if the task says "fail"."""

    def script(seen):
        task = tagged(seen, "task")
        if seen.turn:
            return "bad edit" if "fail" in task else "good edit"
        files = json.loads(task.splitlines()[0])
        return [call("write_file", path=path, content=text) for path, text in files.items()]

    team.agent(name, script, **{"tools": ["write_file"], "limits": {"attempts": 1}, **settings})


def edit(id, files, *needs, fail=False):
    return part(id, "editor", json.dumps(files) + "\nfail" * fail, *needs)


def run_edit(team, files, *words, fail=False):
    """The report of a run that sends one edit straight to the editor."""
    return team.run("--agent", "editor", *words, goal=edit("a", files, fail=fail)["task"]).json


def texts(root):
    return {name: content.decode() for name, (_, content) in files_in(root).items()}


def files_in(root):
    """Each file's kind and content, by path, without git's own."""
    found = {}
    for path in root.rglob("*"):
        name = path.relative_to(root).as_posix()
        if path.is_symlink():
            found[name] = "link", os.fsencode(os.readlink(path))
        elif path.is_file() and not name.startswith(".git/"):
            found[name] = "executable" if path.stat().st_mode & 0o100 else "file", path.read_bytes()
    return found
