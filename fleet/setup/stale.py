"""Finding the cases that must be recorded, and estimating what that costs, without running them."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fleet.config import LoadResult
from fleet.config.evals import read_evals
from fleet.evals.case_runner import callable_agents, load_error, set_up_case
from fleet.evals.trials.fingerprint import Fingerprints
from fleet.evals.trials.recordings import StaleRecording, read_recording, recording_path
from fleet.models.prices import cost
from fleet.models.tokens import Tokens
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig


@dataclass(frozen=True, slots=True)
class ToRecord:
    """The stale cases by row, and the usage of their old recordings at the prices of today's models.

    `usd` is None if a price is unknown, or if a case has no old recording to go by.
    """

    cases: dict[str, list[str]]
    calls: int
    input_tokens: int
    output_tokens: int
    usd: float | None


def cases_to_record(loaded: LoadResult) -> ToRecord:
    stale: dict[str, list[str]] = {}
    calls: list[tuple[Tokens, float | None]] = []
    measured = True
    for row, case, path in _stale_cases(loaded):
        stale.setdefault(row, []).append(case)
        try:
            calls += list(_recorded_calls(path, loaded.home))
        except (StaleRecording, FleetError, KeyError, TypeError, AttributeError, ValueError):
            measured = False
    prices = [price for _, price in calls if price is not None]
    return ToRecord(
        stale,
        len(calls),
        sum(tokens.input for tokens, _ in calls),
        sum(tokens.output for tokens, _ in calls),
        round(sum(prices), 6) if measured and len(prices) == len(calls) else None,
    )


def _stale_cases(loaded: LoadResult) -> Iterator[tuple[str, str, Path]]:
    fingerprints = Fingerprints()
    for evals in read_evals(loaded):
        if evals.agent not in loaded.home.agents or load_error(loaded, evals.agent):
            continue
        for case in evals.cases:
            if case.script is not None or case.skip or case.error:
                continue
            path = recording_path(evals.folder, case.name)
            # A case that cannot be set up is an error of the scorecard, and recording would not mend it.
            with contextlib.suppress(FleetError):
                setup = set_up_case(loaded.home, evals.agent, case)
                try:
                    read_recording(path, fingerprints.of(setup, callable_agents(setup)))
                except StaleRecording:
                    yield evals.row, case.name, path


def _recorded_calls(path: Path, home: HomeConfig) -> Iterator[tuple[Tokens, float | None]]:
    for step in read_recording(path, {}).trials["1"].values():
        if usage := step.get("usage"):
            tokens = Tokens(int(usage["input_tokens"]), int(usage["output_tokens"]))
            yield tokens, cost(home.agents[step["agent"]].model, tokens)
