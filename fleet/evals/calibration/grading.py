"""Grading labelled examples with the same code that grades an attempt in a run."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fleet.evals.calibration.examples import FAIL, FIRST, PASS, SECOND, Example
from fleet.gate.grader import grade
from fleet.loop.concurrency import run_concurrently
from fleet.loop.scope import Scope
from fleet.models import ModelPool
from fleet.runtime.assembly import open_scope
from fleet.store import keys
from fleet.store.journal import Journal
from fleet.store.runs import RunFolder
from fleet.store.steps import Step
from fleet.types.agent import Rubric
from fleet.types.errors import FleetError, Reason, Stop
from fleet.types.home import HomeConfig
from fleet.types.messages import GradingRequest
from fleet.types.run_request import RunRequest
from fleet.types.verdict import Verdict
from fleet.types.work import Evidence, Task

TIE, UNREADABLE, ERRORED = "tie", "unreadable", "errored"


@dataclass(frozen=True, slots=True)
class GradedExample:
    """An example and the grader's answer to it.

    `said` is a label, `TIE`, or `UNREADABLE` or `ERRORED` if there was no verdict. `detail` then says why.
    """

    example: Example
    said: str
    verdicts: tuple[Verdict, ...] = ()
    detail: str = ""

    @property
    def agrees(self) -> bool:
        return self.said == self.example.label


def choice_of(verdicts: Sequence[Verdict]) -> str:
    """Return the label that the verdicts amount to. In a pair, a pass wins, and then the higher score."""
    if len(verdicts) == 1:
        return PASS if verdicts[0].passed else FAIL
    first, second = ((verdict.passed, verdict.overall_score) for verdict in verdicts)
    return TIE if first == second else FIRST if first > second else SECOND


async def grade_examples(
    examples: Sequence[Example],
    rubric: Rubric,
    home: HomeConfig,
    watch: Callable[[GradedExample], None],
    notify: Callable[[str], None],
) -> list[GradedExample]:
    """Grade the examples concurrently, calling `watch` with each result."""
    if home.grader not in home.agents:
        raise FleetError(f"There is no grader in agents/{home.grader}/. Name one as `grader` in fleet.yaml.")
    # The figures describe one model, so its fallbacks are removed.
    grader = replace(home.agents[home.grader], model=home.agents[home.grader].model.without_fallbacks)
    home = replace(home, agents={**home.agents, home.grader: grader})

    async def one(example: Example, scope: Scope) -> GradedExample:
        async with scope.run.attempt_slots:
            watch(graded := await _graded(example, rubric, scope))
        return graded

    async with contextlib.aclosing(ModelPool(home.env, home.concurrency, notify)) as models:
        models.preflight(grader.model)
        with scratch_scope(home, models) as scope:
            return await run_concurrently(
                one(each, scope / keys.example(at)) for at, each in enumerate(examples)
            )


async def _graded(example: Example, rubric: Rubric, scope: Scope) -> GradedExample:
    """Grade one example. Each output is graded alone, so the order of a pair cannot bias the grader."""
    redact = scope.run.secrets.redact
    verdicts = []
    try:
        for at, output in enumerate(example.outputs):
            job = GradingRequest(Task(redact(example.input)), rubric.criteria, redact(output), Evidence())
            verdicts.append(await grade(rubric, job, (), scope / keys.output(at)))
    except Stop as stop:
        said = UNREADABLE if stop.reason is Reason.GRADER_ERROR else ERRORED
        return GradedExample(example, said, detail=redact(stop.detail))
    return GradedExample(example, choice_of(verdicts), tuple(verdicts))


@contextlib.contextmanager
def scratch_scope(home: HomeConfig, models: ModelPool) -> Iterator[Scope]:
    """A run that leaves nothing behind."""
    with tempfile.TemporaryDirectory(prefix="fleet-") as scratch:
        request, folder = RunRequest("calibrate", scratch), RunFolder(Path(scratch, "run"))
        yield open_scope(home, request, folder, Step(Journal()), models=models)
