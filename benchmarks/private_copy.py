"""How long a private copy takes, in a large repository and in a tiny folder, and a whole `fleet run` there.

Usage: python -m benchmarks.private_copy [FILES]

The run's model is a scripted server on loopback. Its first fix is wrong and its second is right.
"""

import asyncio
import contextlib
import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Iterator
from pathlib import Path

from fleet.store.journal import Journal
from fleet.store.records import Landed
from fleet.store.steps import Step
from fleet.workspace import Workspace, land, open_workspace
from fleet.workspace.sandbox.backends import sandbox_name
from tests.support.command import FLEET, run_command
from tests.support.server import ScriptedServer, Seen, call
from tests.support.team import Team

CHECK = "python -c 'import app; assert app.add(2, 2) == 4'"
APP = "from library import ZERO\n\ndef add(a, b):\n    return a {} b + ZERO\n"
TEST = """import unittest

import app

class Adding(unittest.TestCase):
    def test_sum(self):
        self.assertEqual(app.add(2, 3), 5)
"""


def git(folder: Path, *words: str) -> None:
    settings = ["user.name=Bench", "user.email=bench@example.com", "protocol.file.allow=always", "gc.auto=0"]
    argv = ["git", *(word for setting in settings for word in ("-c", setting)), *words]
    subprocess.run(argv, cwd=folder, check=True, capture_output=True)


def commit(folder: Path, files: dict[str, str]) -> None:
    an_hour_ago = time.time() - 3600
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        os.utime(folder / name, (an_hour_ago, an_hour_ago))
    git(folder, "init")
    git(folder, "-c", "core.bigFileThreshold=1", "add", "-A")  # One pack, not a file for each object.
    git(folder, "commit", "-qm", "Start")


def build(folder: Path, count: int) -> Path:
    """A repository of 1 kB files, with a submodule and an editable install in an ignored .venv."""
    root = folder / "project"
    commit(folder / "library", {"library.py": "ZERO = 0\n"})
    files = {f"data/{number // 100}/{number}.txt": f"{number:09}\n" * 100 for number in range(count)}
    files |= {".gitignore": ".venv/\n", "src/app.py": APP.format("-"), "tests/test_app.py": TEST}
    commit(root, files)
    git(root, "submodule", "add", str(folder / "library"), "library")
    venv.create(root / ".venv", symlinks=True)
    packages = next(root.glob(".venv/lib/*/site-packages"))
    (packages / "app.pth").write_text(f"{root}/src\n{root}/library\n")
    os.sync()
    return root


def opened(root: Path) -> Workspace:
    return open_workspace(root, store=root.with_name(f"{root.name}-run"), protected=(), sandbox="auto")


@contextlib.contextmanager
def timed(what: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    print(f"{what:<44}{time.perf_counter() - started:7.2f} s", flush=True)


async def large(root: Path) -> None:
    workspace = opened(root)
    with timed("first copy of a run"):
        copy = await workspace.fork("first")
    with timed("first command (builds the copy's git data)"):
        assert "AssertionError" in (await copy.run(CHECK)).output
    copy.resolve("src/app.py", write=True).write_text(APP.format("+"))
    with timed("a later command"):
        assert (await copy.run(CHECK)).exit_code == 0
    with timed("finding the changes"):
        patch = await copy.changes()
    with timed("landing one file"):
        assert await land(copy, patch, workspace, Step(Journal(), "land")) == Landed(patch)
    assert (root / "src/app.py").read_text() == APP.format("+")
    (root / "src/app.py").write_text(APP.format("-"))
    await copy.discard()
    with timed("a later copy, from a discarded one"):
        copy = await workspace.fork("second")
    with timed("its first command"):
        assert "AssertionError" in (await copy.run(CHECK)).output
    await copy.discard()


def whole_run(root: Path) -> None:
    """In each attempt the coder edits a file and runs a command, and then `tests_pass` judges it."""
    signs = ["*", "+"]

    def coder(seen: Seen) -> object:
        if seen.turn == 0:
            return [call("write_file", path="src/app.py", content=APP.format(signs.pop(0)))]
        return [call("bash", command=CHECK)] if seen.turn == 1 else "Fixed."

    team = Team(root.parent, ScriptedServer, lambda *words, cwd, env: run_command([*FLEET, *words], cwd, env))
    team.workspace = root
    team.agent("coder", coder, tools=["write_file", "bash"], rubric={"checks": [{"tests_pass": "auto"}]})
    with timed("fleet run: a wrong fix, then a right one"):
        report = team.run("--agent", "coder").json
    team.server.stop()
    assert (report["status"], signs) == ("done", []), report
    assert (root / "src/app.py").read_text() == APP.format("+")
    assert not list(team.home.glob("state/runs/*/copies/*"))
    kept = sum(file.stat().st_size for file in team.home.glob("state/runs/**/*") if file.is_file())
    print(f"{'kept in the folder of that run':<44}{kept / 1e6:7.0f} MB")


async def tiny(root: Path) -> None:
    root.mkdir()
    for number in range(10):
        (root / f"{number}.txt").write_text(str(number))
    workspace, seconds = opened(root), []
    for number in range(21):
        started = time.perf_counter()
        await workspace.fork(str(number))
        seconds.append(time.perf_counter() - started)
    print(f"{'a copy of 10 files (median of 21)':<44}{statistics.median(seconds) * 1000:7.1f} ms")


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 50_000
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        project = build(folder, count)
        print(f"{count:,} files, {sandbox_name()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
        asyncio.run(large(project))
        gc.collect()  # The workspace's spares go now, not while the run is timed.
        whole_run(project)
        asyncio.run(tiny(folder / "tiny"))
