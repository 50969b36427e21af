"""Make cases from a repository's history, and score them with the real commits and with no change.

Usage: python -m benchmarks.from_git REPO[:LAST]... [--test NAME=COMMAND]...

The model is scripted, so this measures the cases and not an agent. Everything goes through the real commands.
The projects' dependencies must be installed: in the active Python environment, or in REPO/node_modules.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from benchmarks.commits import AGENTS, children_cpu, clone, git
from tests.support.server import ScriptedServer, Seen, call

CODER = "sandbox-coder"


class Project:
    """A clone of one repository, and a home whose scripted coder applies the next of `patches`, if any."""

    def __init__(self, repository: Path, folder: Path) -> None:
        self._folder, self._work = folder, folder / repository.name
        self.patches: list[Path] = []
        self.server = ScriptedServer(self._answer)
        clone(repository, self._work)
        (folder / "patches").mkdir()
        agents = folder / "home" / "agents"
        for name in (CODER, "eval-grader"):
            shutil.copytree(AGENTS / name, agents / name, ignore=shutil.ignore_patterns("evals"))
        settings = {
            "models": {"default": {"name": "scripted", "base_url": self.server.url}},
            "project": {"read": [str(folder / "patches")]},
            # One case at a time, so that each gets its own patch.
            "concurrency": 1,
        }
        (agents / "fleet.yaml").write_text(yaml.safe_dump(settings))

    def _answer(self, seen: Seen) -> object:
        if seen.turn == 0 and self.patches:
            return [call("bash", command=f"git apply {self.patches.pop(0)}")]
        assert all(result.startswith("exit code 0") for result in seen.results), seen.results
        return "Done."

    def fleet(self, *words: str) -> tuple[Any, float]:
        """Return a command's JSON, and the CPU time that it took."""
        started = children_cpu()
        argv = [sys.executable, "-m", "fleet", *words, "--json", "--home", str(self._folder / "home")]
        done = subprocess.run(argv, cwd=self._work, stdout=subprocess.PIPE)
        if done.returncode > 1:
            sys.exit(done.returncode)
        return json.loads(done.stdout), children_cpu() - started

    def patch(self, commit: str) -> Path:
        file = self._folder / "patches" / f"{commit}.patch"
        file.write_bytes(
            git(self._work, "diff", "--binary", f"{commit}^", commit).encode(errors="surrogateescape")
        )
        return file

    def score(self) -> tuple[str, float]:
        """Return how many cases had each verdict, and the CPU time that scoring took."""
        card, seconds = self.fleet("scorecard", CODER)
        verdicts = Counter(case["verdict"] for case in card["rows"][0]["cases"])
        return ", ".join(f"{number} {verdict}" for verdict, number in verdicts.most_common()), seconds


def measure(repository: Path, last: str, test: str | None) -> list[object]:
    """Return a repository's row of the table."""
    with tempfile.TemporaryDirectory() as folder:
        project = Project(repository, Path(folder).resolve())
        made, making = project.fleet(
            "cases", "from-git", CODER, "--last", last, *(["--test", test] if test else [])
        )
        real, empty, scoring = "", "", 0.0
        if commits := {each["name"]: each["commit"] for each in made["added"]}:
            listing, _ = project.fleet("scorecard", CODER, "--list")
            project.patches = [project.patch(commits[each["name"]]) for each in listing["cases"]]
            (real, scoring), (empty, _) = project.score(), project.score()
        project.server.stop()
    skipped = ", ".join(f"{number} `{reason}`" for reason, number in made["reasons"].items())
    return [
        repository.name,
        made["commits"],
        len(commits),
        skipped,
        real,
        empty,
        f"{making:.0f}",
        f"{scoring:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repositories", nargs="+", metavar="REPO[:LAST]", help="LAST is 100 unless given")
    parser.add_argument(
        "--test", action="append", default=[], metavar="NAME=COMMAND", help="in place of auto"
    )
    options = parser.parse_args()
    tests = dict(each.split("=", 1) for each in options.test)
    print("| Project | Commits | Cases | Skipped | Real commit | No change | Making, s | Scoring, s |")
    print("|---" * 8 + "|")
    for given in options.repositories:
        path, _, last = given.partition(":")
        repository = Path(path).resolve()
        row = measure(repository, last or "100", tests.get(repository.name))
        print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    main()
