"""A stateful property test: seeded random sequences of commands, with Fleet's promise checked after each.

Usage: python -m benchmarks.sequences [SEQUENCES] [STEPS] [FIRST_SEED]

Two goals in two workspaces share the same tasks. A step is a run, resume, approve, deny, retry or drop
through the real command, forked as in `benchmarks.kills`. A run, resume or retry may be killed, get Ctrl-C,
or be given together with another. Between steps the scripted agents turn good, bad or unreachable. The seed
fixes the choices, but not the timing of a kill.

Each run first draws a ticket, which its other parts and their retries receive as input. They put it in all
that they post and write, so each effect can be traced to the run that asked for it.
"""

import itertools
import json
import random
import signal
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from fleet.runtime.report import read_report
from fleet.store.parked import ParkedList, parkings
from fleet.store.runs import RunFolder
from tests.support.files import write
from tests.support.killing import begin, forked_team, stop_after
from tests.support.outside import poster, posts
from tests.support.server import Http, call
from tests.support.team import part, tagged

GOALS = ("Ship the first feature.", "Ship the second feature.")
TASKS = ("test", "document", "announce")
NOT_BAD = {"checks": [{"not_contains": "bad"}]}
# What a command may say when it declines to act. Any other error is a failure.
REFUSALS = ("still going", "Finish the run first", "work twice", "another process", "has just retried")
WEIGHTS = {"run": 3, "resume": 3, "retry": 5, "decide": 4, "drop": 1}


class Sequence:
    """One home, and what the test knows of it that Fleet does not."""

    def __init__(self, team: Any, seed: int) -> None:
        self.team, self.dice, self.state = team, random.Random(seed), team.home / "state"
        self.workspaces = [team.workspace, team.workspace.with_name("other")]
        for workspace in self.workspaces:
            write(workspace, {"mine.txt": "the user's own"})
        self.moods = dict.fromkeys(TASKS, "bad")
        self.dropped: set[tuple[str, str]] = set()
        self.log: list[str] = []
        self.counts: Counter[str] = Counter()
        tickets = itertools.count(1)
        team.agent("clerk", lambda _: f"ticket-{next(tickets)}", rubric=NOT_BAD)
        poster(team, self._work, rubric=NOT_BAD, limits={"attempts": 1})
        write(team.home, {"agents/poster/policy.yaml": "tools: [post, write_file]"})
        team.plans(
            part("a", "clerk", "draw"),
            part("b", "poster", "test", "a"),
            part("c", "poster", "document", "a"),
            part("d", "poster", "announce", "a", "b"),
        )

    def _work(self, seen: Any) -> Any:
        task = tagged(seen, "task")
        name, mood = f"{tagged(seen, 'input')}-{task}", self.moods[task]
        if seen.turn == 0:
            content = "bad" if mood == "bad" else "good"
            return [call("write_file", path=name, content=content), call("post", text=name)]
        written = json.loads(seen.messages[2]["tool_calls"][0]["function"]["arguments"])["content"]
        return Http(401) if mood == "down" else f"{written}: {name}"

    # The steps. Each does nothing, and returns False, when it has nothing to act on.

    def step(self) -> None:
        self.moods[self.dice.choice(TASKS)] = self.dice.choice(("good", "good", "bad", "down"))
        while not getattr(self, self.dice.choices(list(WEIGHTS), list(WEIGHTS.values()))[0])():
            pass
        self.check()

    def run(self) -> bool:
        goal, workspace = self.dice.choice(GOALS), self.dice.choice(self.workspaces)
        return self._disturbed(["run", goal, "--workspace", str(workspace)])

    def resume(self) -> bool:
        return self._disturbed(self._a_resume())

    def retry(self) -> bool:
        return self._disturbed(self._a_retry())

    def decide(self) -> bool:
        waiting = [each for report in self._reports() for each in report["approvals"]]
        if waiting:
            self._decide(self.dice.choice(waiting), self.dice.random() < 0.7)
        return bool(waiting)

    def drop(self) -> bool:
        if items := self._items():
            item = self._command("parked", "drop", self.dice.choice(items)["id"], "--json").json
            self.dropped |= {(each["run_id"], item["task"]) for each in parkings(item)}
            self.counts["drop"] += 1
        return bool(items)

    def finish(self) -> None:
        """Nothing is stuck: once all agents are good, following Fleet's advice empties the list."""
        self.moods = dict.fromkeys(TASKS, "good")
        for _ in range(6):
            unfinished = [each for each in self._reports() if each["status"] in ("waiting", "interrupted")]
            if not (unfinished or self._items()):
                return
            for report in unfinished:
                for approval in report["approvals"]:
                    self._decide(approval, True)
                assert self._command("resume", report["run_id"], "--approve", "post").code != 2
            self._command("parked", "retry", "--all", "--approve", "post")
            self.check()
        raise AssertionError("the list never emptied")

    def _a_resume(self) -> list[str]:
        runs = [report["run_id"] for report in self._reports() if report["status"] != "done"]
        return ["resume", self.dice.choice(runs)] if runs else []

    def _a_retry(self) -> list[str]:
        ids = [item["id"] for item in self._items()]
        return ["parked", "retry", self.dice.choice(["--all", self.dice.choice(ids)])] if ids else []

    def _decide(self, approval: Any, willing: bool) -> None:
        """A person would not approve again a call that was cut short and did have its effect."""
        done = approval["note"] and approval["arguments"]["text"] in posts(self.team)
        decision = "approve" if willing and not done else "deny"
        assert self._command(decision, approval["id"]).code == 0
        self.counts[decision] += 1

    def _disturbed(self, words: list[str]) -> bool:
        if not words:
            return False
        flags = ["--approve", "post"] if self.dice.random() < 0.7 else []
        how = self.dice.choice(("alone", "alone", "SIGKILL", "SIGKILL", "SIGINT", "together"))
        self.counts.update(["retry" if words[0] == "parked" else words[0], how])
        if how == "alone":
            self._command(*words, *flags)
        elif how == "together":
            other = self.dice.choice((self._a_retry, self._a_resume))() or words
            self.log.append(f"together with {' '.join(words + flags)}:")
            with begin(self.team, *words, *flags) as first:
                self._command(*other, *flags)
                self._require_no_error(first.wait())
        else:
            lines = self.dice.randrange(1, 40 if words[0] == "run" else 20)
            code = stop_after(self.team, words + flags, lines, how=signal.Signals[how])
            self.log.append(f"{' '.join(words + flags)}, {how} after {lines} lines: {code}")
        return True

    def _command(self, *words: str) -> Any:
        ran = self.team.fleet(*words)
        self.log.append(f"{' '.join(words)}: {ran.code} {ran.err[-200:] if ran.code == 2 else ''}")
        self._require_no_error(ran)
        return ran

    def _require_no_error(self, ran: Any) -> None:
        # The other of two commands at once may have cleared the item.
        assert ran.code != 2 or any(each in ran.err for each in (*REFUSALS, "no parked item")), ran.err

    def _items(self) -> list[Any]:
        return ParkedList(self.state).read()

    def _reports(self) -> list[Any]:
        return [read_report(folder).to_json() for folder in RunFolder.all(self.state)]

    # The promise.

    def check(self) -> None:
        reports = self._reports()
        parts = [(report, each) for report in reports for each in report["parts"]]
        origins = {each["output"]: report for report, each in parts if each["task"] == "draw"}
        # Each accepted piece of work as its name, the run that accepted it, and the run that asked for it.
        accepted = [
            (name, report, origins[name.rpartition("-")[0]])
            for report, each in parts
            if each["output"] and (name := each["output"].partition(": ")[2])
        ]
        for what, names in (("posted", posts(self.team)), ("accepted", [name for name, _, _ in accepted])):
            assert len(set(names)) == len(names), f"{what} twice: {Counter(names).most_common(1)}"
        self._check_failures(parts, accepted)
        for workspace in self.workspaces:
            self._check_files(workspace, reports, accepted)

    def _check_failures(self, parts: list[Any], accepted: list[Any]) -> None:
        """Each is listed as its own work, or was dropped, or a later retry of that work was accepted."""
        items = {(each["goal"], each["workspace"], each["task"]): each for each in self._items()}
        assert len(items) == len(self._items()), "the same work is listed twice"
        for report, failed in parts:
            # A kill may come between the journal and the list. A retry's failure is its first run's too.
            if not failed["reason"] or report["status"] == "interrupted" or report["goal"] not in GOALS:
                continue
            run, work = report["run_id"], (report["goal"], report["workspace"], failed["task"])
            listed = work in items and any(each["run_id"] == run for each in parkings(items[work]))
            retried = any(
                by is not origin and by["run_id"] > run
                for name, by, origin in accepted
                if (origin["goal"], origin["workspace"], name.rpartition("-")[2]) == work
            )
            assert listed or retried or (run, failed["task"]) in self.dropped, f"lost: {work} of {run}"

    def _check_files(self, workspace: Path, reports: list[Any], accepted: list[Any]) -> None:
        # A killed landing leaves its staging folder, which must be gone once no run is interrupted.
        files = {path.name: path.is_file() and path.read_text() for path in workspace.iterdir()}
        assert files.pop("mine.txt") == "the user's own"
        landed = {name for name, _, origin in accepted if origin["workspace"] == str(workspace)}
        assert landed <= files.keys(), f"accepted, and not in {workspace}: {landed - files.keys()}"
        # A killed run may have landed, or begun to land, a passing change that it has yet to report.
        if not any(each["status"] == "interrupted" for each in reports):
            assert files == dict.fromkeys(landed, "good"), f"not accepted: {files.keys() - landed}"
        assert "bad" not in files.values(), f"a change that failed is in {workspace}"


def play(seed: int, steps: int) -> Counter[str]:
    """How many steps of each kind were taken. A broken promise is an AssertionError that lists them."""
    with forked_team() as team:
        sequence = Sequence(team, seed)
        try:
            for _ in range(steps):
                sequence.step()
            sequence.finish()
        except AssertionError as error:
            raise AssertionError("\n".join([f"seed {seed}: {error}", *sequence.log])) from error
        return sequence.counts


def main(sequences: int = 30, steps: int = 25, first_seed: int = 0) -> int:
    counts: Counter[str] = Counter()
    for seed in range(first_seed, first_seed + sequences):
        try:
            counts += play(seed, steps)
            print(f"seed {seed}: held", flush=True)
        except AssertionError as error:
            counts["FAILED"] += 1
            print(error, flush=True)
    print(dict(sorted(counts.items())))
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
