"""The checks on which files an attempt changed."""

from fleet.checks.definition import CheckDefinition
from fleet.checks.subject import Subject
from fleet.parsing.references import GLOBS
from fleet.types.checks import CheckResult
from fleet.types.text import listed


class ChangedCheck(CheckDefinition[tuple[str, ...]]):
    """Files that match were changed."""

    name = "changed"
    parser = GLOBS
    reads_changes = True

    async def evaluate(self, globs: tuple[str, ...], subject: Subject) -> CheckResult:
        from fleet.workspace import matches

        paths = [change.path for change in subject.evidence.patch]
        missing = [glob for glob in globs if not any(matches(path, [glob]) for path in paths)]
        lead = f"no changed file matches {listed(missing)}; " if missing else ""
        return CheckResult(f"changed {listed(globs)}", not missing, f"{lead}files changed: {listed(paths)}")


class UnchangedCheck(CheckDefinition[tuple[str, ...]]):
    """No file that matches was changed."""

    name = "unchanged"
    parser = GLOBS
    reads_changes = True

    async def evaluate(self, globs: tuple[str, ...], subject: Subject) -> CheckResult:
        from fleet.workspace import matches

        touched = [change.path for change in subject.evidence.patch if matches(change.path, globs)]
        detail = f"changed, and must be left alone: {listed(touched)}" if touched else ""
        return CheckResult(f"unchanged {listed(globs)}", not touched, detail)
