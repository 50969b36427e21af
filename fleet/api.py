"""The Python API: what the commands do, as calls that print nothing and return typed results."""

import asyncio
import functools
import math
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar

from fleet import config
from fleet.results import Report, Scores, report_of, scores_of
from fleet.runtime import execution
from fleet.runtime.approvals import decide
from fleet.runtime.new_request import amended, new_request, read_attachments
from fleet.runtime.report import read_report, with_parked
from fleet.store.approvals import Decision
from fleet.store.events import Event
from fleet.store.runs import RunFolder
from fleet.types.agent import Budget
from fleet.types.errors import FleetError

Given = ParamSpec("Given")
Returned = TypeVar("Returned")


def _blocking(method: Callable[Given, Coroutine[Any, Any, Returned]]) -> Callable[Given, Returned]:
    """The same method for callers with no event loop."""

    @functools.wraps(method, assigned=("__module__", "__doc__"))
    def call(*given: Given.args, **named: Given.kwargs) -> Returned:
        if _in_event_loop():
            raise FleetError(f"An event loop is running here. Use: await home.{method.__name__}(...)")
        return asyncio.run(method(*given, **named))

    return call


class Home:
    """A folder of agents, from `load_home`. Its files are read afresh by each call."""

    def __init__(self, path: Path, model: str | None, env: Mapping[str, str]) -> None:
        self.path, self._model, self._env = path, model, dict(env)

    def __repr__(self) -> str:
        return f"Home({str(self.path)!r})"

    @property
    def agents(self) -> tuple[str, ...]:
        return tuple(config.load_home(self.path, self._env, self._model).agents)

    async def run_async(
        self,
        goal: str,
        *,
        agent: str | None = None,
        workspace: str | os.PathLike[str] = ".",
        apply: bool = True,
        attach: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
        approve: Iterable[str] = (),
        budget: Budget | None = None,
        max_items: int | None = None,
        test: str | None = None,
        on_event: Callable[[Event], object] | None = None,
    ) -> Report:
        """Run a goal, as `fleet run` does. Work that fails is in the report, and is not raised."""
        home = await asyncio.to_thread(config.load_home, self.path, self._env, self._model)
        order = new_request(home, goal, agent, Path(workspace), apply=apply)
        files = [attach] if isinstance(attach, str | os.PathLike) else attach
        order = replace(order, attachments=read_attachments([Path(file) for file in files]))
        order = amended(order, self._model, _names(approve), _limited(budget, max_items), max_items, test)
        return report_of(await execution.start(home, order, _audience(on_event)))

    async def resume_async(
        self,
        run_id: str | None = None,
        *,
        answer: str | None = None,
        restart_edited: bool = False,
        approve: Iterable[str] = (),
        budget: Budget | None = None,
        max_items: int | None = None,
        test: str | None = None,
        on_event: Callable[[Event], object] | None = None,
    ) -> Report:
        """Go on with a run, by default the latest, as `fleet resume` does."""
        folder = RunFolder.find(self.path / "state", run_id)
        order = folder.header().order
        order = amended(order, self._model, _names(approve), _limited(budget, max_items), max_items, test)
        home = await asyncio.to_thread(config.load_home, self.path, self._env, order.model)
        audience = _audience(on_event)
        return report_of(
            await execution.resume(home, folder, order, answer, audience, restart_edited=restart_edited)
        )

    async def score_async(
        self,
        *agents: str,
        mode: Literal["live", "record", "replay"] = "live",
        trials: int = 1,
        tags: Iterable[str] = (),
        cases: Iterable[str] = (),
        diff: str | os.PathLike[str] | None = None,
        allow: Iterable[str] = (),
        strict_policy: bool = False,
    ) -> Scores:
        """Run eval cases, as `scorecard` does, but write no scorecard. `diff` is a file or GITREF:path."""
        from fleet.evals.scorecard.baseline import read_baseline
        from fleet.evals.scorecard.diff import DiffOptions, compare, exit_code
        from fleet.evals.scorecard.file import MAX_TRIALS
        from fleet.evals.suite import CaseFilter, load_suite, require_something_ran

        if mode not in ("live", "record", "replay"):
            raise FleetError(f'mode is {mode!r}. Give "live", "record" or "replay".')
        if not (isinstance(trials, int) and 1 <= trials <= MAX_TRIALS):
            raise FleetError(f"trials is {trials!r}. Give a whole number from 1 to {MAX_TRIALS}.")
        if diff is None and (allow or strict_policy):
            raise FleetError("allow and strict_policy need a baseline. Name one with diff.")
        baseline = None if diff is None else read_baseline(os.fspath(diff))
        selection = CaseFilter(agents, _names(tags), _names(cases))
        suite = await asyncio.to_thread(
            load_suite, self.path, self._env, self._model, selection, compared=baseline is not None
        )
        card, cleared = await suite.score_against(baseline, mode=mode, trials=trials)
        moved, document = None, card.to_json()
        if diff and baseline:
            rules = DiffOptions(_names(allow), strict_policy, cleared)
            moved = compare(selection.part_of(baseline, card), card, os.fspath(diff), rules)
            document["diff"] = moved.to_json()
        require_something_ran(card, moved)
        return scores_of(document, ok=exit_code(card, moved) == 0)

    run = _blocking(run_async)
    resume = _blocking(resume_async)
    score = _blocking(score_async)

    def report(self, run_id: str | None = None) -> Report:
        """Where a run stands now, by default the latest."""
        state = self.path / "state"
        return report_of(with_parked(read_report(RunFolder.find(state, run_id)), state))

    def approve(self, approval_id: str) -> None:
        """Let one waiting call be made when its run goes on."""
        decide(self.path / "state", approval_id, Decision(approved=True))

    def deny(self, approval_id: str, reason: str | None = None) -> None:
        """Refuse one waiting call. The agent is told the reason."""
        decide(self.path / "state", approval_id, Decision(approved=False, reason=reason))


def load_home(
    path: str | os.PathLike[str] | None = None,
    *,
    model: str | None = None,
    env: Mapping[str, str] | None = None,
) -> Home:
    """Find a home as the commands do, and raise `FleetError` with every problem in its folders."""
    env = os.environ if env is None else env
    found = config.find_home(None if path is None else Path(path), env, Path.cwd())
    return Home(config.load_home(found, env, model).path, model, env)


def _in_event_loop() -> bool:
    try:
        return asyncio.get_running_loop().is_running()
    except RuntimeError:
        return False


def _names(given: Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _limited(budget: Budget | None, max_items: int | None) -> Budget:
    budget = budget or Budget()
    for name, limit in {**asdict(budget), "max_items": max_items}.items():
        kinds = int if name in ("tokens", "max_items") else int | float
        if limit is not None and not (isinstance(limit, kinds) and 0 < limit < math.inf):
            raise FleetError(
                f"{name} is {limit!r}. Give a {'whole ' * (kinds is int)}number above 0, or None."
            )
    return budget


def _audience(on_event: Callable[[Event], object] | None) -> execution.RunCallbacks:
    if asyncio.iscoroutinefunction(on_event):
        raise FleetError("on_event is not awaited. Give a plain function, such as a queue's put_nowait.")
    loop = asyncio.get_running_loop()

    def watch(event: Event) -> None:
        try:
            if on_event:
                on_event(event)
        except Exception as error:
            # As with any callback in asyncio: a fault in it is logged, and must not cost the run.
            loop.call_exception_handler({"message": "on_event failed", "exception": error})

    return execution.RunCallbacks(watch)
