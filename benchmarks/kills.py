"""Kill a run with SIGKILL at seeded random moments, resume it, and compare it with an undisturbed run.

Usage: python -m benchmarks.kills [KILLS] [FIRST_SEED]

The model is a scripted server on loopback. A moment is a number of journal lines and then up to 20 ms, so
kills cover the whole run however busy the machine is. Odd seeds run with --no-apply.
"""

import contextlib
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.support.command import FLEET, run_command
from tests.support.files import write
from tests.support.outside import journal_of, journaled, poster, posts, started, until
from tests.support.server import ScriptedServer, call
from tests.support.team import Team, part, plan, tagged, turns

# Each appends, so a command or a patch that is applied twice shows.
COMMANDS = {
    "edit": "echo a >> log.txt; echo a >> new.txt; rm old.txt",
    "first": "echo x >> inner.txt",
    "second": "cat inner.txt >> copied.txt; echo y >> inner.txt",
}


def coder(seen: Any) -> Any:
    task = tagged(seen, "task")
    if seen.turn == 0:
        return [call("bash", command=COMMANDS[task])]
    if task == "edit" and seen.turn == 1:
        return [call("write_file", path="docs/note.txt", content="note\n")]
    return "bad work" if task == "edit" and not tagged(seen, "verdict") else "good work"


@contextlib.contextmanager
def fresh_team() -> Iterator[Any]:
    """Writers with bash, a retry, a nested orchestrator, an external tool, and a part that blocks another."""
    with tempfile.TemporaryDirectory() as root:
        team = Team(Path(root), ScriptedServer, lambda *words, **how: run_command([*FLEET, *words], **how))
        team.settings(model={"api_key_env": "SITTING"})
        team.agent("coder", coder, tools=["bash", "write_file"])
        inner = plan(part("x", "coder", "first"), part("y", "coder", "second", "x"))
        team.agent("manager", inner, subagents=["coder"])
        team.agent("writer", "bad work", limits={"attempts": 2})
        poster(team, turns([call("post", text="hello")], "good work"))
        team.plans(
            part("a", "coder", "edit"),
            part("b", "manager", "both"),
            part("c", "poster", "announce", "a"),
            part("d", "writer", "hopeless"),
            part("e", "writer", "after", "d"),
        )
        write(team.workspace, {"log.txt": "start\n", "old.txt": "old\n"})
        try:
            yield team
        finally:
            team.server.stop()


def words(apply: bool) -> list[str]:
    return ["run", "Do the job.", "--json", "--approve", "post", *([] if apply else ["--no-apply"])]


def outcome(team: Any, report: Any) -> dict[str, Any]:
    files = (path for path in team.workspace.rglob("*") if path.is_file())
    fields = "id", "status", "reason", "attempts", "output", "files"
    return {
        "status": report["status"],
        "parts": [[each[name] for name in fields] for each in report["parts"]],
        "parked": sorted((item["task"], item["reason"], item["times_parked"]) for item in report["parked"]),
        "files": {str(path.relative_to(team.workspace)): path.read_text() for path in files},
        "patch": report["patch"] and Path(report["patch"]).read_text(),
        "model calls": sorted(entry["key"] for entry in journaled(team, "model")),
    }


def undisturbed(apply: bool) -> tuple[dict[str, Any], int]:
    """The outcome, and the number of lines in the journal."""
    with fresh_team() as team:
        report = team.fleet(*words(apply), env={"SITTING": "the-only-sitting"}).json
        assert posts(team) == ["hello"]
        return outcome(team, report), lines(team)


def lines(team: Any) -> int:
    path = journal_of(team)
    return path.read_bytes().count(b"\n") if path else 0


def kill_and_resume(seed: int, apply: bool, expected: dict[str, Any], length: int) -> str:
    """How it ended. Any broken promise is an AssertionError."""
    dice, resumed = random.Random(seed), {"SITTING": "a-later-sitting"}
    moment = dice.randrange(1, length)
    with fresh_team() as team:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with started(team, *words(apply), env={"SITTING": "the-first-sitting"}, **quiet) as process:
            until(lambda: lines(team) >= moment or process.poll() is not None)
            time.sleep(dice.uniform(0, 0.02))
        ending = "resumed" if process.returncode < 0 else "ended before the kill"
        before = len(journaled(team, "model"))
        report = team.fleet("resume", "--json", env=resumed).json
        if report["status"] == "waiting":
            (approval,) = report["approvals"]
            assert "cut short" in approval["note"]
            assert team.fleet("deny", approval["id"]).code == 0
            report = team.fleet("resume", "--json", env=resumed).json
            ending = "waited on a call that was cut short"
            assert posts(team) in ([], ["hello"])
        else:
            assert posts(team) == ["hello"]
        found = outcome(team, report)
        assert found == expected, {name: value for name, value in found.items() if value != expected[name]}
        asked = sum(resumed["SITTING"] in seen.headers["authorization"] for seen in team.server.seen)
        assert asked == len(expected["model calls"]) - before, "a journaled model call was made again"
    return ending


def main(kills: int = 200, first_seed: int = 0) -> int:
    expected = {apply: undisturbed(apply) for apply in (True, False)}
    endings: Counter[str] = Counter()
    for seed in range(first_seed, first_seed + kills):
        apply = seed % 2 == 0
        try:
            ending = kill_and_resume(seed, apply, *expected[apply])
        except AssertionError as error:
            ending = "FAILED"
            print(repr(error))
        endings[ending] += 1
        print(f"seed {seed}: {ending}", flush=True)
    print(dict(endings))
    return 1 if endings["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
