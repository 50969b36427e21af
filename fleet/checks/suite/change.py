"""Splitting a patch into its changes to source and its changes to tests."""

from dataclasses import dataclass, replace

from fleet.checks.suite import definitions, file_roles, rust_inline
from fleet.checks.suite.runners import Runner
from fleet.types.work import FileChange, FileState, Patch
from fleet.workspace import PrivateCopy


@dataclass(frozen=True, slots=True)
class SplitPatch:
    """A patch, with its source half and its test half.

    Applied to the base, `source` gives the new source with the old tests, and `tests` gives the old source
    with the new tests.

    `edits` has each file that is not pure source: tests, their helpers and data, and runner settings.
    `test_files` are those of them that define tests and nothing that other files would use.
    """

    patch: Patch
    source: Patch
    tests: Patch
    edits: dict[str, definitions.FileEdits]
    test_files: frozenset[str]

    @property
    def added(self) -> list[str]:
        return [name for each in self.edits.values() for name in each.added]

    @property
    def changed(self) -> list[str]:
        return [name for each in self.edits.values() for name in each.changed]

    @property
    def is_confined(self) -> bool:
        """Whether the patch leaves test helpers, test data and runner settings alone."""
        return self.test_files == self.edits.keys()

    @property
    def spares_other_tests(self) -> bool:
        """Whether the patch cannot affect any old test other than those in `changed`."""
        return self.is_confined and all(each.spares_others for each in self.edits.values())

    @property
    def only_adds_tests(self) -> bool:
        return self.is_confined and all(each.only_adds for each in self.edits.values())


def split_patch(patch: Patch, runner: Runner, copy: PrivateCopy) -> SplitPatch:
    """Split a patch by each file's role. A Rust file with inline tests contributes to both halves."""

    def text(state: FileState | None) -> str:
        return copy.read(state).decode("utf-8-sig", "surrogateescape") if state else ""

    def rewritten(change: FileChange, content: str) -> FileChange:
        return replace(
            change, after=FileState(copy.context.blobs.add(content.encode(errors="surrogateescape")))
        )

    by_role = set(file_roles.source_only(patch, runner, list(copy.base.files)))
    source, tests, edits, test_files = [], [], {}, set()
    for change in patch:
        path = change.path
        if change not in by_role or file_roles.is_test(path):
            before, after = text(change.before), text(change.after)
            source += [change] if change in by_role else []
            tests.append(change)
            edits[path] = definitions.edits(path, before, after)
            if file_roles.holds_tests(path, bool(definitions.definitions_in(path, after or before))):
                test_files.add(path)
            continue
        (old_code, old_tests), (new_code, new_tests) = (
            rust_inline.split(text(state) if path.endswith(".rs") else "")
            for state in (change.before, change.after)
        )
        if old_tests == new_tests:
            source.append(change)
            continue
        if old_code.split() != new_code.split():
            source.append(rewritten(change, f"{new_code}\n{old_tests}") if change.after else change)
        tests.append(rewritten(change, f"{old_code}\n{new_tests}"))
        edits[path] = definitions.edits(path, old_tests, new_tests)
        test_files.add(path)
    return SplitPatch(patch, tuple(source), tuple(tests), edits, frozenset(test_files))
