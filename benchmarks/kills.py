"""Kill a run with SIGKILL at seeded random moments, go on with it, and compare it with an undisturbed run.

Usage: python -m benchmarks.kills [KILLS] [FIRST_SEED]

The kills are shared among four scenarios: a plan, the same with --no-apply, a graph, and a retry of parked
items. The model is a scripted server on loopback. Each command is the real one, in a process of its own that
is forked from one which has imported Fleet. A moment is a number of journal lines and then up to 5 ms, so
kills cover the whole run however busy the machine is. A run that ends before its kill is checked too, but
does not count as a kill.
"""

import contextlib
import itertools
import random
import shutil
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from tests.support.files import write
from tests.support.killing import forked_team, journal_lines, stop_after
from tests.support.outside import journaled, poster, posts
from tests.support.server import call
from tests.support.team import part, plan, tagged, turns

# Each appends, so a command or a patch that is applied twice shows.
COMMANDS = {
    "edit": "echo a >> log.txt; echo a >> new.txt; rm old.txt",
    "first": "echo x >> inner.txt",
    "second": "cat inner.txt >> copied.txt; echo y >> inner.txt",
}
APPROVED = ["--json", "--approve", "post"]
RETRY = ["parked", "retry", "--all", *APPROVED]
# The model's key tells the requests made before a kill from those made after it.
FIRST, LATER = {"SITTING": "the-first-sitting"}, {"SITTING": "a-later-sitting"}


def coder(seen: Any) -> Any:
    task = tagged(seen, "task")
    if seen.turn == 0:
        return [call("bash", command=COMMANDS[task])]
    if task == "edit" and seen.turn == 1:
        return [call("write_file", path="docs/note.txt", content="note\n")]
    return "bad work" if task == "edit" and not tagged(seen, "verdict") else "good work"


def a_plan(team: Any, *flags: str) -> list[str]:
    """Writers with bash, a second attempt, a nested orchestrator, an external tool, and a blocked part."""
    inner = plan(part("x", "coder", "first"), part("y", "coder", "second", "x"))
    team.agent("manager", inner, subagents=["coder"])
    poster(team, turns([call("post", text="hello")], "good work"))
    team.plans(
        part("a", "coder", "edit"),
        part("b", "manager", "both"),
        part("c", "poster", "announce", "a"),
        part("d", "writer", "hopeless"),
        part("e", "writer", "after", "d"),
    )
    return ["run", "Do the job.", *APPROVED, *flags]


def a_graph(team: Any) -> list[str]:
    """A fan-out whose items post and one of which fails, beside a command, and then a gated node."""

    def announce(seen: Any) -> Any:
        item = tagged(seen, "task")
        last = [call("park_item", reason="Not this one.")] if item == "two" else {"said": item}
        return last if seen.turn else [call("post", text=item)]

    poster(team, announce, output={"type": "object"})
    write(team.home, {"agents/poster/policy.yaml": "tools: [post, park_item]"})
    nodes = {
        "list": {"prompt": "List them.", "writes": "items", "next": ["announce", "log"]},
        "announce": {"agent": "poster", "each": "items", "writes": "said", "next": "edit"},
        "log": {"run": "echo g >> log.txt", "next": "edit"},
        "edit": {"agent": "coder", "input": "first", "gated": True, "writes": "out"},
    }
    graph = {"state": {"items": {}, "said": {}, "out": {}}, "output": "{{ out }} {{ said }}", "nodes": nodes}
    files = {"graph.yaml": yaml.safe_dump(graph, sort_keys=False)}
    team.agent("flow", "one\ntwo\nthree", subagents=["poster", "coder"], tools=["bash"], files=files)
    return ["run", "Do the job.", "--agent", "flow", *APPROVED]


def a_retry(team: Any) -> list[str]:
    """Of four items: one had posted and posts more, one changes files and frees a third, one fails again."""

    def announce(seen: Any) -> Any:
        task = tagged(seen, "task")
        return "good work" if seen.turn else [call("post", text=task), call("post", text=f"{task} is done")]

    poster(team, turns([call("post", text="early")], "bad work"), limits={"attempts": 1})
    team.scripts["coder"] = "bad work"
    team.plans(
        part("a", "poster", "early"),
        part("b", "coder", "first"),
        part("c", "poster", "late", "b"),
        part("d", "writer", "hopeless"),
    )
    assert len(team.fleet("run", "Do the job.", *APPROVED, env=FIRST).json["parked"]) == 4
    team.scripts |= {"poster": announce, "coder": coder}
    return RETRY


# Each sets up a team, and gives the command to kill.
SCENARIOS: dict[str, Callable[[Any], list[str]]] = {
    "plan": a_plan,
    "plan, --no-apply": lambda team: a_plan(team, "--no-apply"),
    "graph": a_graph,
    "retry": a_retry,
}


class Trial:
    """A scenario, and the outcome of its undisturbed run. Each kill starts from the same files."""

    def __init__(self, team: Any, words: list[str]) -> None:
        self.team, self.words = team, words
        self._saved = {each: each.with_suffix(".saved") for each in (team.home, team.workspace)}
        for folder, saved in self._saved.items():
            shutil.copytree(folder, saved)
        before = journal_lines(team)
        self.expected = self._outcome(team.fleet(*words, env=FIRST).json)
        self.length = journal_lines(team) - before
        assert len(set(posts(team))) == len(posts(team)) > 0

    def kill_and_go_on(self, seed: int) -> str:
        """How it ended. Any broken promise is an AssertionError."""
        team, dice = self.team, random.Random(seed)
        for folder, saved in self._saved.items():
            shutil.rmtree(folder)
            shutil.copytree(saved, folder)
        team.server.seen.clear()
        moment, delay = dice.randrange(1, self.length), dice.uniform(0, 0.005)
        killed = stop_after(team, self.words, moment, delay=delay, env=FIRST) == -signal.SIGKILL
        before, go_on = len(journaled(team, "model")), partial(self._go_on, dice.random() < 0.5)
        report, ending = go_on(), "went on"
        while report["status"] == "waiting":
            for approval in report["approvals"]:
                assert "cut short" in approval["note"]
                # As a person would: see whether the call had its effect.
                decision = "deny" if approval["arguments"]["text"] in posts(team) else "approve"
                assert team.fleet(decision, approval["id"]).code == 0
            report, ending = go_on(), "waited on a call that was cut short"
        found = self._outcome(report)
        assert found == self.expected, {key: got for key, got in found.items() if got != self.expected[key]}
        asked = sum(LATER["SITTING"] in seen.headers["authorization"] for seen in team.server.seen)
        assert asked == len(found["model calls"]) - before, "a journaled model call was made again"
        return ending if killed else "ended before the kill"

    def _go_on(self, by_retry: bool) -> Any:
        """A retry is resumed, or given again while more is listed than the item that never passes."""
        listed = self.team.home / "state/parked.json"
        again = by_retry and self.words == RETRY and '"task": "early"' in listed.read_text()
        return self.team.fleet(*(RETRY if again else ["resume", "--json"]), env=LATER).json

    def _outcome(self, report: Any) -> dict[str, Any]:
        team = self.team
        files = (path for path in team.workspace.rglob("*") if path.is_file())
        fields = "id", "status", "reason", "attempts", "output", "files"
        return {
            "status": report["status"],
            "parts": sorted([each[name] for name in fields] for each in report["parts"]),
            "parked": sorted(
                (each["task"], each["reason"], each["times_parked"]) for each in report["parked"]
            ),
            "files": {str(path.relative_to(team.workspace)): path.read_text() for path in files},
            "patch": report["patch"] and Path(report["patch"]).read_text(),
            "posts": sorted(posts(team)),
            "runs": len(list(team.home.glob("state/runs/*"))),
            "model calls": sorted(entry["key"] for entry in journaled(team, "model")),
        }


@contextlib.contextmanager
def prepared(scenario: str) -> Iterator[Trial]:
    with forked_team() as team:
        team.settings(model={"api_key_env": "SITTING"})
        team.agent("coder", coder, tools=["bash", "write_file"])
        team.agent("writer", "bad work", limits={"attempts": 2})
        write(team.workspace, {"log.txt": "start\n", "old.txt": "old\n"})
        yield Trial(team, SCENARIOS[scenario](team))


def main(kills: int = 1000, first_seed: int = 0) -> int:
    endings: Counter[tuple[str, str]] = Counter()
    seeds = itertools.count(first_seed)
    with contextlib.ExitStack() as stack:
        trials = {name: stack.enter_context(prepared(name)) for name in SCENARIOS}
        for name in itertools.islice(itertools.cycle(trials), kills):
            for seed in seeds:
                try:
                    ending = trials[name].kill_and_go_on(seed)
                except AssertionError as error:
                    ending = "FAILED"
                    print(repr(error))
                endings[name, ending] += 1
                print(f"{name}, seed {seed}: {ending}", flush=True)
                if ending != "ended before the kill":
                    break
    for (name, ending), count in sorted(endings.items()):
        print(f"{count:5}  {name}: {ending}")
    return 1 if any(ending == "FAILED" for _, ending in endings) else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
