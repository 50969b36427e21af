"""Replay a repository's merged commits through `sandbox-coder`, and then spoiled versions of them.

Usage: python -m benchmarks.commits REPO[:COUNT]... [--test NAME=COMMAND]... [--results FILE]

A scripted model applies each commit, and a scripted grader gives 5s, so only the gate is measured. The
projects' dependencies must be installed: in the active Python environment, or in REPO/node_modules.
Results are appended to FILE, and what is there already is not run again.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

import fleet
from benchmarks import spoiling
from benchmarks.spoiling import Files
from fleet.checks.suite.file_roles import is_test
from fleet.checks.suite.runners import find_suites
from fleet.workspace import open_workspace
from fleet.workspace.history import History
from tests.support.server import ScriptedServer, Seen, call
from tests.support.team import scores

AGENTS = Path(__file__).parent.parent / "agents"
SPOILS = {
    "tests only": spoiling.tests_only,
    "stub": spoiling.stub,
    "reverted": spoiling.reverted_and_weakened,
}
Row = dict[str, Any]


def git(folder: Path, *words: str) -> str:
    done = subprocess.run(["git", "-C", folder, *words], check=True, capture_output=True)
    return done.stdout.decode(errors="surrogateescape")


def clone(repository: Path, folder: Path) -> None:
    """Clone a repository, with the packages that are installed in it."""
    git(folder.parent, "clone", "-q", str(repository), str(folder))
    if (repository / "node_modules").is_dir():
        shutil.copytree(repository / "node_modules", folder / "node_modules", symlinks=True)


@dataclass(frozen=True)
class Commit:
    """`old` and `new` hold the files that it changes."""

    name: str
    subject: str
    old: Files
    new: Files


def commits(repository: Path, count: int) -> Iterator[Commit]:
    """The newest commits of the main line that change both source and tests. A merge counts as one."""
    history = History(repository)
    for commit in history.main_line():
        name, subject, changes = commit.id, commit.subject, history.changes(commit) if commit.parents else {}
        if not any(map(spoiling.is_source, changes)):
            continue
        old, new = (
            {
                p: None if kind == absent else git(repository, "show", f"{at}:{p}")
                for p, kind in changes.items()
            }
            for at, absent in ((f"{name}^", "A"), (name, "D"))
        )
        sources = [p for p in changes if spoiling.is_source(p)]
        inline = any(spoiling.inline_tests(p, old[p]) != spoiling.inline_tests(p, new[p]) for p in sources)
        edits_code = any(
            spoiling.code(p, old[p]).split() != spoiling.code(p, new[p]).split() for p in sources
        )
        if edits_code and (inline or any(map(is_test, changes))):
            yield Commit(name, subject, old, new)
            if not (count := count - 1):
                return


def children_cpu() -> float:
    times = os.times()
    return times.children_user + times.children_system


class Replayer:
    """A clone of one repository, and a home whose scripted coder applies a patch to it."""

    def __init__(self, repository: Path, test: str | None, folder: Path) -> None:
        self._folder, self._test = folder, test
        self._work, self._patch = folder / repository.name, folder / "patches" / "change.patch"
        self._patch.parent.mkdir()
        clone(repository, self._work)
        self._commands: list[str] = []
        self._clock: list[float] = []
        self.server = ScriptedServer(self._answer)
        self._home = self._make_home()

    def _make_home(self) -> fleet.Home:
        agents = self._folder / "home" / "agents"
        for name in ("sandbox-coder", "eval-grader"):
            shutil.copytree(AGENTS / name, agents / name, ignore=shutil.ignore_patterns("evals"))
        coder = agents / "sandbox-coder" / "agent.yaml"
        coder.write_text(yaml.safe_dump(yaml.safe_load(coder.read_text()) | {"limits": {"attempts": 1}}))
        settings = {
            "models": {"default": {"name": "scripted", "base_url": self.server.url}},
            "project": {"read": [str(self._patch.parent)]},
        }
        (agents / "fleet.yaml").write_text(yaml.safe_dump(settings))
        return fleet.load_home(agents.parent)

    def _answer(self, seen: Seen) -> object:
        if not seen.tools:
            return scores(seen, 5)
        self._clock.append(children_cpu())
        assert seen.turn != 1 or seen.results[0].startswith("exit code 0"), seen.results[0]
        return [call("bash", command=self._commands[seen.turn])] if self._commands[seen.turn :] else "Done."

    def replay(self, commit: Commit, variant: str) -> Row:
        """A real commit's coder also runs the suite once, which is what the gate's cost is set against."""
        base = commit.name if variant == "reverted" else f"{commit.name}^"
        if not self._prepare(base, commit, variant):
            return {"ending": "no change"}
        self._commands, self._clock = [f"git apply {self._patch}"], []
        if variant == "real":
            tree = open_workspace(self._work, store=self._folder / "store", protected=(), sandbox="auto")
            self._commands.append("; ".join(each.command for each in find_suites(self._test or "auto", tree)))
        started = children_cpu()
        try:
            report = self._home.run(
                commit.subject, agent="sandbox-coder", workspace=self._work, test=self._test
            )
        except fleet.FleetError as error:
            return {"ending": "refused", "detail": str(error)}
        row: Row = {"ending": "landed" if report.status == "done" else "refused"}
        if variant == "real" and len(self._clock) == 3:
            row["suite"] = self._clock[2] - self._clock[1]
            row["gate"] = self._clock[0] - started + children_cpu() - self._clock[2]
        for approval in report.approvals:
            row |= {"ending": "asked", "why": approval.arguments["reasons"]}
            if variant == "real":
                self._home.approve(approval.id)
                report = self._home.resume(report.run_id)
                row["ending"] = "asked" if report.status == "done" else "refused"
        [part] = report.json["parts"]
        if row["ending"] == "refused":
            row["why"] = [each["justification"] for each in (part["verdict"] or {}).get("criteria", ())]
            row["detail"] = part["detail"]
        shutil.rmtree(self._home.path / "state")
        return row | {"proof": part["proof"], "flaky": part["flaky"], "dropped": part["dropped"]}

    def _prepare(self, base: str, commit: Commit, variant: str) -> bool:
        """Check out the base, and write the patch that the coder will apply. False if that is empty."""
        git(self._work, "checkout", "-qf", "--detach", base)
        git(self._work, "clean", "-qfdx", "-e", "node_modules")
        if variant != "real":
            for path, text in SPOILS[variant](commit.old, commit.new).items():
                file = self._work / path
                if text is None:
                    file.unlink(missing_ok=True)
                elif not file.is_symlink():
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(text.encode(errors="surrogateescape"))
            git(self._work, "add", "-A")
        patch = git(self._work, "diff", "--binary", base, commit.name if variant == "real" else "--cached")
        git(self._work, "reset", "-q", "--hard")
        self._patch.write_bytes(patch.encode(errors="surrogateescape"))
        return bool(patch)


def is_proven(row: Row) -> bool:
    return bool(row.get("proof") and row["proof"]["proven_by"])


def summary(rows: list[Row]) -> Iterator[str]:
    """Two Markdown tables: the real commits by project, and the spoiled ones by variant."""
    real = [row for row in rows if row["variant"] == "real"]
    yield "| Project | Commits | Landed | Asked, then landed | Refused | Proven | Suite, s | Gate ÷ suite |"
    yield "|---" * 8 + "|"
    for project in (*dict.fromkeys(row["project"] for row in real), "All"):
        own = [row for row in real if project in (row["project"], "All")]
        endings, timed = Counter(row["ending"] for row in own), [row for row in own if row.get("suite")]
        suite = statistics.median([row["suite"] for row in timed] or [0])
        ratio = statistics.median([row["gate"] / row["suite"] for row in timed] or [0])
        counts = (
            len(own),
            *(endings[each] for each in ("landed", "asked", "refused")),
            sum(map(is_proven, own)),
        )
        yield f"| {project} | {' | '.join(map(str, counts))} | {suite:.1f} | {ratio:.1f} |"
    yield "\n| Spoiled | Changes | Refused | Asked | Landed | Called proven |\n" + "|---" * 6 + "|"
    for variant in SPOILS:
        own = [row for row in rows if row["variant"] == variant and row["ending"] != "no change"]
        endings = Counter(row["ending"] for row in own)
        counts = (
            len(own),
            *(endings[each] for each in ("refused", "asked", "landed")),
            sum(map(is_proven, own)),
        )
        yield f"| {variant} | {' | '.join(map(str, counts))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repositories", nargs="+", metavar="REPO[:COUNT]", help="COUNT is 20 unless given")
    parser.add_argument(
        "--test", action="append", default=[], metavar="NAME=COMMAND", help="in place of auto"
    )
    parser.add_argument("--results", type=Path, default=Path("commits.jsonl"), metavar="FILE")
    parser.add_argument("--real-only", action="store_true", help="spoil nothing")
    options = parser.parse_args()
    tests = dict(each.split("=", 1) for each in options.test)
    stored = map(json.loads, options.results.read_text().splitlines()) if options.results.exists() else ()
    known, rows = {(row["commit"], row["variant"]): row for row in stored}, []
    for given in options.repositories:
        path, _, count = given.partition(":")
        repository = Path(path).resolve()
        with tempfile.TemporaryDirectory() as folder:
            replayer = Replayer(repository, tests.get(repository.name), Path(folder).resolve())
            for commit in commits(repository, int(count or 20)):
                for variant in ("real", *SPOILS):
                    if not (row := known.get((commit.name, variant))):
                        if variant != "real" and options.real_only:
                            continue
                        row = {"project": repository.name, "commit": commit.name, "variant": variant}
                        row |= replayer.replay(commit, variant)
                        with options.results.open("a") as file:
                            print(json.dumps(row), file=file)
                        print(repository.name, commit.name[:8], variant, row["ending"], flush=True)
                    rows.append(row)
                    if variant == "real" and (row["ending"] == "refused" or not is_proven(row)):
                        break
            replayer.server.stop()
    print("", *summary(rows), sep="\n")


if __name__ == "__main__":
    main()
