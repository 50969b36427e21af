"""Watch mode: scoring in rounds, each of which runs only the cases affected by edits since the last."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from fleet.checks import user_functions
from fleet.config.cases import Case
from fleet.config.evals import EvalSuite
from fleet.evals.case_runner import RunMode
from fleet.evals.scorecard.results import Scorecard, ScorecardRow
from fleet.evals.scorecard.statistics import CaseKey
from fleet.evals.suite import CaseFilter, Notify, Suite, Watch, agents_involved
from fleet.evals.trials.recordings import recording_path
from fleet.parsing.fingerprint import fixture_hashes, folder_hashes, is_junk
from fleet.tools.loading import forget_modules
from fleet.types.messages import Usage

# For each case, a value that changes when anything that its result depends on does. The case name "" stands
# for the row itself.
Stamps = dict[CaseKey, object]


@dataclass(frozen=True, slots=True)
class Round:
    """The result of one round: the affected rows before and after it, and how many cases `ran`."""

    before: Scorecard
    after: Scorecard
    ran: int


@dataclass(frozen=True, slots=True)
class _Only(CaseFilter):
    """A filter that selects exactly the cases in `keys`."""

    keys: frozenset[CaseKey] = frozenset()

    def takes(self, row: str, case: Case) -> bool:
        return (row, case.name) in self.keys


class IncrementalScorer:
    """Keeps every case's latest result between rounds. A row that fails to load keeps its old ones."""

    def __init__(self, mode: RunMode, trials: int, watch: Watch, notify: Notify) -> None:
        self._mode, self._trials, self._watch, self._notify = mode, trials, watch, notify
        self._stamps: Stamps = {}
        self._at = ""
        self.rows: dict[str, ScorecardRow] = {}

    async def score(self, suite: Suite) -> Round | None:
        """Run the cases affected by edits. Return None if there are none."""
        unreadable = {evals.row for evals in suite.rows if suite.error_of(evals)}
        stamps = {key: stamp for key, stamp in self._stamps.items() if key[0] in unreadable}
        for evals in suite.rows:
            if evals.row not in unreadable:
                stamps |= self._stamps_of(suite, evals)
        edited = frozenset(key for key in stamps | self._stamps if stamps.get(key) != self._stamps.get(key))
        if not edited:
            return None
        names = {row for row, _ in edited}
        touched = tuple(evals for evals in suite.rows if evals.row in names)
        forget_modules()
        card = await replace(suite, rows=touched, selection=_Only(keys=edited)).score(
            mode=self._mode, trials=self._trials, watch=self._watch, notify=self._notify
        )
        before = {name: self.rows.pop(name) for name in sorted(names & self.rows.keys())}
        for evals, fresh in zip(touched, card.rows, strict=True):
            self.rows[evals.row] = _merged(before.get(evals.row), fresh, suite.chosen(evals))
            if evals.has_adapter:
                # Its command may have written a report into the folder, which must not count as an edit.
                stamps |= self._stamps_of(suite, evals)
        old = Scorecard(self._at, tuple(before.values()))
        self._stamps, self._at = stamps, card.generated_at
        new = replace(card, rows=tuple(self.rows[evals.row] for evals in touched))
        return Round(old, new, sum(len(row.cases) for row in card.rows))

    def _stamps_of(self, suite: Suite, evals: EvalSuite) -> Stamps:
        home = suite.reading.home
        if evals.has_adapter:
            return {(evals.row, ""): (fixture_hashes(evals.folder.parent), home.env)}
        settings = replace(home, agents={}, models={})
        involved = {
            case.name: agents_involved(home.agents[evals.agent], [case], home) for case in suite.chosen(evals)
        }
        members = {member.name: member for agents in involved.values() for member in agents}
        folders = {
            name: (folder_hashes(member.folder), member.instructions, member.models)
            for name, member in members.items()
        }
        stamps: Stamps = {(evals.row, ""): True}
        for case in suite.chosen(evals):
            functions = user_functions(case.expect + case.prefer)
            files = [path for function in functions for path in sorted(function.file.parent.glob("*.py"))]
            # Watch a recording only when replaying. Under --record it is this command's own output.
            files += [recording_path(evals.folder, case.name)] * (self._mode == "replay")
            stamps[evals.row, case.name] = (
                replace(case, line=0),
                settings,
                [folders[member.name] for member in involved[case.name]],
                case.files and fixture_hashes(case.files),
                [_content(path) for path in files],
            )
        return stamps


def snapshot(home: Path) -> dict[str, tuple[int, int, int]]:
    """Return cheap metadata of the files that people edit. It differs after any save."""
    found = {}
    for path in (str(home / ".env"), *_below(home / "agents"), *_below(home / "evals")):
        try:
            status = os.stat(path)
        except OSError:
            continue
        found[path] = status.st_ctime_ns, status.st_size, status.st_ino
    return found


def _below(top: Path) -> Iterator[str]:
    seen = set()
    for folder, folders, files in os.walk(top, followlinks=True):
        real = os.path.realpath(folder)
        folders[:] = [] if real in seen else [name for name in folders if not is_junk(name)]
        seen.add(real)
        yield from (os.path.join(folder, name) for name in files if not is_junk(name))


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


def _merged(old: ScorecardRow | None, fresh: ScorecardRow, cases: list[Case]) -> ScorecardRow:
    """Merge fresh results into the old row, without usage: that of a few cases would look like a saving."""
    if old is None or len(fresh.cases) >= len(cases):
        return fresh
    results = {result.name: result for result in (*old.cases, *fresh.cases)}
    return replace(fresh, cases=tuple(results[case.name] for case in cases), usage=Usage())
