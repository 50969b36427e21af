"""Comparing two scorecards, case by case. Nothing here reads, writes or runs."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Literal, get_args

from fleet.evals.scorecard.capabilities import wider_capabilities
from fleet.evals.scorecard.results import CaseResult, Scorecard, ScorecardRow
from fleet.evals.scorecard.statistics import DECISIVE_TRIALS, CaseKey, Pair, significant_drops
from fleet.parsing.names import fold
from fleet.types.messages import Json, Usage

# The kinds of change, most important first. A row's status is the first kind that it has.
ChangeKind = Literal["regressed", "stale", "allowed", "improved", "flaky", "changed"]
_KINDS: tuple[ChangeKind, ...] = get_args(ChangeKind)

Unit = Literal["tokens", "usd"]

LARGE_SHARE = 0.25
_SMALLEST: dict[Unit, float] = {"tokens": 50, "usd": 0.0001}


@dataclass(frozen=True, slots=True)
class DiffOptions:
    """The options of a comparison.

    `allow` holds the waivers, each `AGENT/CASE` or `AGENT`. `cleared` holds the cases that passed when they
    were run again.
    """

    allow: Collection[str] = ()
    strict_policy: bool = False
    cleared: Collection[CaseKey] = ()

    def waives(self, agent: str, case: str | None) -> bool:
        return any(_waiver_matches(waiver, agent, case) for waiver in self.allow)


@dataclass(frozen=True, slots=True)
class CaseChange:
    """How one case's result changed. If `case` is None, the change is to the row as a whole."""

    case: str | None
    kind: ChangeKind
    before: str
    after: str
    detail: str | None = None


@dataclass(frozen=True, slots=True)
class CostChange:
    """A large change in what a row costs.

    The amounts are per trial, so that adding cases or trials does not make an agent look more expensive.
    """

    unit: Unit
    before: float
    after: float


@dataclass(frozen=True, slots=True)
class RowDiff:
    """The changes to one row. `before` and `after` are its counts, or None where the row is absent."""

    agent: str
    before: dict[str, int] | None
    after: dict[str, int] | None
    moves: tuple[CaseChange, ...]
    changed_files: tuple[str, ...] = ()
    wider_policy: tuple[str, ...] = ()
    cost: tuple[CostChange, ...] = ()

    @property
    def status(self) -> str:
        kinds = {move.kind for move in self.moves}
        return next((kind for kind in _KINDS if kind in kinds), "unchanged")


@dataclass(frozen=True, slots=True)
class Diff:
    """The comparison of two scorecards. `against` names the baseline, and `unused` lists unneeded waivers."""

    against: str
    generated_at: str
    rows: tuple[RowDiff, ...]
    unused: tuple[str, ...] = ()

    @property
    def regressions(self) -> int:
        """The number of rows that regressed."""
        return sum(row.status == "regressed" for row in self.rows)

    def to_json(self) -> Json:
        return {
            "against": self.against,
            "generated_at": self.generated_at,
            "regressions": self.regressions,
            "rows": [{"agent": row.agent, "status": row.status, **asdict(row)} for row in self.rows],
            "unused_allow": list(self.unused),
        }


def compare(old: Scorecard, new: Scorecard, against: str, rules: DiffOptions) -> Diff:
    """Compare a new scorecard with the baseline `old`, whose name is `against`."""
    before, after = ({row.agent: row for row in card.rows} for card in (old, new))
    cases = pair_cases(old, new)
    noise = _classify_repeated(cases, rules)
    moves: dict[str, list[CaseChange]] = {agent: [] for agent in {**after, **before}}
    for key, (was, now) in cases.items():
        if key[0] in after and (move := _case_change(key[1], was, now, noise.get(key), key in rules.cleared)):
            moves[key[0]].append(move)
    rows = [_row_diff(agent, before.get(agent), after.get(agent), moves[agent], rules) for agent in moves]
    waived = [(row.agent, move.case) for row in rows for move in row.moves if move.kind == "allowed"]
    unused = [waiver for waiver in rules.allow if not any(_waiver_matches(waiver, *each) for each in waived)]
    return Diff(against, old.generated_at, tuple(rows), tuple(unused))


def cases_to_rerun(old: Scorecard, new: Scorecard) -> list[CaseKey]:
    """Return the live cases that went from passing to failing, in too few trials to rule out noise."""
    return [
        key
        for key, (was, now) in pair_cases(old, new).items()
        if was and now and (was.verdict, now.verdict, now.mode) == ("passed", "failed", "live")
        if now.passes == 0 and now.trials < DECISIVE_TRIALS
    ]


def narrow_baseline(old: Scorecard, new: Scorecard, *, by_case: bool) -> Scorecard:
    """Return the part of a baseline that a run of only some agents or cases is compared with."""
    ran = {row.agent: {case.name for case in row.cases} for row in new.rows}
    rows = [row for row in old.rows if row.agent in ran]
    if by_case:
        # A row's usage cannot be divided among its cases, so it is dropped.
        rows = [
            replace(
                row, cases=tuple(case for case in row.cases if case.name in ran[row.agent]), usage=Usage()
            )
            for row in rows
        ]
    return replace(old, rows=tuple(rows))


def exit_code(card: Scorecard, diff: Diff | None) -> int:
    """Return 1 for a regression (or, with no baseline, a failure), 4 for stale recordings, else 0."""
    if diff:
        worse = diff.regressions > 0
    else:
        worse = any(row.fault or any(case.red and not case.stale for case in row.cases) for row in card.rows)
    return 1 if worse else 4 if card.stale else 0


Cases = dict[CaseKey, tuple[CaseResult | None, CaseResult | None]]


def pair_cases(old: Scorecard, new: Scorecard) -> Cases:
    """Return each case's old and new result, with None on a side that lacks it."""
    before, after = dict(_keyed(old)), dict(_keyed(new))
    return {key: (before.get(key), after.get(key)) for key in {**after, **before}}


def _keyed(card: Scorecard) -> Iterator[tuple[CaseKey, CaseResult]]:
    """Yield each case with a unique key. An adapter's cases may share a name, so repeats are numbered."""
    for row in card.rows:
        seen: Counter[str] = Counter()
        for case in row.cases:
            seen[case.name] += 1
            yield (row.agent, case.name if seen[case.name] == 1 else f"{case.name} #{seen[case.name]}"), case


def _classify_repeated(cases: Cases, rules: DiffOptions) -> dict[CaseKey, ChangeKind]:
    """Classify the changes among cases with several trials, by tests of significance."""
    pairs: dict[CaseKey, Pair] = {
        key: (was.tally, now.tally)
        for key, (was, now) in cases.items()
        if was and now and was.judged and now.repeated and was.mode != "scripted"
    }
    # A waived drop is left out of the tests, so that it does not count against the other cases.
    waived_drops = {key for key, (was, now) in pairs.items() if now.rate < was.rate and rules.waives(*key)}
    tested = {
        key: pair for key, pair in pairs.items() if key not in waived_drops and key not in rules.cleared
    }
    kinds: dict[CaseKey, ChangeKind] = {
        key: "flaky" for key, (was, now) in pairs.items() if was.rate != now.rate
    }
    kinds.update(
        dict.fromkeys(significant_drops({key: (now, was) for key, (was, now) in tested.items()}), "improved")
    )
    kinds.update(dict.fromkeys(significant_drops(tested) | waived_drops, "regressed"))
    return kinds


def _case_change(
    name: str, was: CaseResult | None, now: CaseResult | None, noise: ChangeKind | None, cleared: bool
) -> CaseChange | None:
    weakened = _weakened(was, now) if was and now else None
    kind = "flaky" if cleared else noise or _kind(was, now) or ("changed" if weakened else None)
    if kind is None:
        return None
    notes = ["passed when run again" if cleared else None, weakened, now.detail if now else None]
    return CaseChange(
        name, kind, _state(was, "new"), _state(now, "gone"), "; ".join(filter(None, notes)) or None
    )


def _kind(was: CaseResult | None, now: CaseResult | None) -> ChangeKind | None:
    """Classify a change by the two verdicts alone."""
    before, after = was and was.verdict, now and now.verdict
    if now and now.stale:
        return "stale"
    if before == after:
        return None
    if before == "passed" or (now and now.red and not (was and was.red)):
        return "regressed"
    if was and now and was.red and after == "passed":
        if now.mode == "scripted" != was.mode:
            return "changed"
        return "flaky" if was.repeated and was.passes else "improved"
    return "changed"


def _weakened(was: CaseResult, now: CaseResult) -> str | None:
    """Say how the new result is weaker evidence than the old, whatever its verdict, or return None."""
    if now.mode == "scripted" != was.mode:
        return "now scripted, so it no longer tests the prompt"
    if now.no_model and was.judged and not was.no_model:
        return "now asks no model, so it no longer tests the prompt"
    if now.judged and was.judged and now.trials < was.trials:
        return f"trials {was.trials}->{now.trials}"
    return "now misses a soft check" if now.scored and not was.scored else None


def _state(case: CaseResult | None, absent: str) -> str:
    if case is None:
        return absent
    if case.stale:
        return "stale"
    return f"{case.verdict} {case.passes}/{case.trials}" if case.repeated else case.verdict


def _row_diff(
    agent: str,
    was: ScorecardRow | None,
    now: ScorecardRow | None,
    cases: list[CaseChange],
    rules: DiffOptions,
) -> RowDiff:
    moves = [*_row_changes(was, now), *cases]
    # A baseline row with neither files nor capabilities did not record its policy.
    comparable = was is None or was.files or was.capabilities
    widened = (
        wider_capabilities(was.capabilities if was else (), now.capabilities) if now and comparable else ()
    )
    if widened and rules.strict_policy:
        moves.append(CaseChange(None, "regressed", "policy", "wider", "--strict-policy"))
    moves = [
        replace(move, kind="allowed") if move.kind == "regressed" and rules.waives(agent, move.case) else move
        for move in moves
    ]
    return RowDiff(
        agent,
        was.counts if was else None,
        now.counts if now else None,
        tuple(moves),
        _changed_files(was, now) + _changed_settings(was, now) if was and now else (),
        widened,
        cost_changes(was, now) if was and now else (),
    )


def _row_changes(was: ScorecardRow | None, now: ScorecardRow | None) -> Iterator[CaseChange]:
    before = "new" if was is None else "red" if was.red else "green" if was.cases else "no cases"
    if now is None:
        yield CaseChange(None, "regressed", before, "gone")
    elif now.fault:
        if not (was and was.fault):
            yield CaseChange(None, "changed" if before == "red" else "regressed", before, "red", now.fault)
    elif was is None:
        yield CaseChange(None, "changed", before, "red" if now.red else "green" if now.cases else "no cases")
    elif was.fault and now.ok:
        yield CaseChange(
            None, "improved" if now.cases else "changed", before, "green" if now.cases else "no cases"
        )


def cost_changes(was: ScorecardRow, now: ScorecardRow) -> tuple[CostChange, ...]:
    before, after = _cost_per_trial(was), _cost_per_trial(now)
    return tuple(
        CostChange(unit, before[unit], after[unit])
        for unit, smallest in _SMALLEST.items()
        if unit in before and unit in after
        if abs(after[unit] - before[unit]) >= max(smallest, LARGE_SHARE * before[unit])
    )


def _cost_per_trial(row: ScorecardRow) -> dict[Unit, float]:
    trials = sum(case.trials for case in row.cases if case.judged and case.mode != "scripted")
    if not trials or not row.usage.tokens or row.usage.tokens_unknown:
        return {}
    amounts: dict[Unit, float | None] = {"tokens": row.usage.tokens, "usd": row.usage.usd}
    return {unit: round(amount / trials, 6) for unit, amount in amounts.items() if amount is not None}


def _changed_files(was: ScorecardRow, now: ScorecardRow) -> tuple[str, ...]:
    if not (was.files and now.files):
        return ()
    return tuple(
        path + (" (added)" if path not in was.files else " (removed)" if path not in now.files else "")
        for path in sorted({*was.files, *now.files})
        if was.files.get(path) != now.files.get(path)
    )


def _changed_settings(was: ScorecardRow, now: ScorecardRow) -> tuple[str, ...]:
    return tuple(
        name if name == "vars" else f"{name} ({was.settings[name]} -> {value})"
        for name, value in now.settings.items()
        if was.settings.get(name, value) != value
    )


def _waiver_matches(waiver: str, agent: str, case: str | None) -> bool:
    named, _, named_case = waiver.partition("/")
    return fold(named) == fold(agent) and fold(named_case) in ("", fold(case or ""))
