"""Running only some of a suite's tests, with each runner's own arguments."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from fleet.checks.suite.runners import Runner

MOST_NAMED = 100


@dataclass(frozen=True, slots=True)
class SuiteFilter:
    """The tests that a run must include: those with these names in these files.

    An empty field means any. A runner is free to run more.
    """

    files: Sequence[str] = ()
    tests: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.files or self.tests)

    def paths(self, runner: Runner) -> list[str]:
        """Return the runner's arguments that select the files."""
        paths = [PurePosixPath(posixpath.relpath(f"/{path}", f"/{runner.folder}")) for path in self.files]
        if any(".." in path.parts for path in paths) or runner.kind == "cargo":
            return []
        if runner.kind == "unittest":
            # Its filters are alternatives, so one for a file would undo those for names.
            return (
                [] if self.names(runner) else [word for path in paths for word in ("-k", f"*{path.stem}.*")]
            )
        return sorted({f"./{path.parent if runner.kind == 'go' else path}" for path in paths})

    def names(self, runner: Runner) -> list[str]:
        """Return the runner's arguments that select the tests by name."""
        if not 0 < len(self.tests) <= MOST_NAMED:
            return []
        match runner.kind:
            case "pytest":
                names = sorted({test.partition("[")[0].rpartition(".")[2] for test in self.tests})
                return ["-k", " or ".join(names)] if all(map(str.isidentifier, names)) else []
            case "unittest":
                return [word for test in self.tests for word in ("-k", test)]
            case "go":
                return ["-run", f"^({'|'.join(sorted({test.partition('/')[0] for test in self.tests}))})$"]
            case "cargo" if " -- " not in runner.command and not any(" " in test for test in self.tests):
                return ["--tests", "--", *self.tests]
            case "jest" | "vitest" | "mocha":
                titles = (
                    re.sub(r"[\\^$.*+?()[\]{}|/]", r"\\\g<0>", test.rpartition(" > ")[2])
                    for test in self.tests
                )
                return ["--grep" if runner.kind == "mocha" else "-t", f"(?:{'|'.join(titles)})"]
        return []


EVERYTHING = SuiteFilter()
