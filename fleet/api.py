"""The Python API: what the commands do, as calls that print nothing and return typed results."""

import asyncio
import functools
import inspect
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar

from fleet import config
from fleet.results import Report, Scores, report_of, scores_of
from fleet.runtime.approvals import decide
from fleet.runtime.assembly import RunCallbacks
from fleet.runtime.launch import Launcher
from fleet.runtime.report import read_report, with_parked
from fleet.store.approvals import Decision
from fleet.store.events import Event
from fleet.store.runs import RunFolder
from fleet.types.agent import Budget
from fleet.types.errors import FleetError
from fleet.types.run_request import EntryPoint, name_tuple, options_of

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
Method = TypeVar("Method", bound=Callable[..., Any])


def _blocking(method: Callable[Arguments, Coroutine[Any, Any, Returned]]) -> Callable[Arguments, Returned]:
    """Wrap an async method for callers that have no event loop."""

    @functools.wraps(method, assigned=("__module__", "__doc__"))
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        if _in_event_loop():
            raise FleetError(f"An event loop is running here. Use: await home.{method.__name__}(...)")
        return asyncio.run(method(*args, **kwargs))

    return call


def _accepts_options(entry_point: EntryPoint) -> Callable[[Method], Method]:
    """Make a method's signature show, in place of `**options`, the run options that it does not name.

    A new option thus needs no edit here. Naming one in the method as well lets type checkers check it.
    """

    def decorate(method: Method) -> Method:
        signature = inspect.signature(method)
        *named, _ = signature.parameters.values()
        named += [
            inspect.Parameter(option.keyword, inspect.Parameter.KEYWORD_ONLY, default=option.default)
            for option in options_of(entry_point)
            if option.keyword not in signature.parameters
        ]
        vars(method)["__signature__"] = signature.replace(parameters=named)
        return method

    return decorate


class Home:
    """A folder of agents, from `load_home`. Its files are read afresh by each call."""

    def __init__(self, path: Path, model: str | None, env: Mapping[str, str]) -> None:
        self.path, self._model, self._env = path, model, dict(env)

    def __repr__(self) -> str:
        return f"Home({str(self.path)!r})"

    @property
    def agents(self) -> tuple[str, ...]:
        return tuple(config.load_home(self.path, self._env, self._model).agents)

    @_accepts_options("run")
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
        continue_from: str | None = None,
        **options: Any,
    ) -> Report:
        """Run a goal, as `fleet run` does. Work that fails is in the report, and is not raised."""
        options |= {"apply": apply, "attach": attach, "approve": approve, "budget": budget}
        launcher = self._launcher("run", options | {"max_items": max_items, "test": test})
        prepared = await asyncio.to_thread(launcher.new_run, goal, agent, Path(workspace), continue_from)
        return report_of(await prepared.execute(_callbacks(on_event)))

    @_accepts_options("resume")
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
        **options: Any,
    ) -> Report:
        """Go on with a run, by default the latest, as `fleet resume` does."""
        options |= {"approve": approve, "budget": budget, "max_items": max_items, "test": test}
        launcher = self._launcher("resume", options)
        prepared = await asyncio.to_thread(
            launcher.resumed_run, run_id, answer, restart_edited=restart_edited
        )
        return report_of(await prepared.execute(_callbacks(on_event)))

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
        selection = CaseFilter(agents, name_tuple(tags), name_tuple(cases))
        suite = await asyncio.to_thread(
            load_suite, self.path, self._env, self._model, selection, compared=baseline is not None
        )
        card, cleared = await suite.score_against(baseline, mode=mode, trials=trials)
        comparison, document = None, card.to_json()
        if diff and baseline:
            rules = DiffOptions(name_tuple(allow), strict_policy, cleared)
            comparison = compare(selection.part_of(baseline, card), card, os.fspath(diff), rules)
            document["diff"] = comparison.to_json()
        require_something_ran(card, comparison)
        return scores_of(document, ok=exit_code(card, comparison) == 0)

    run = _blocking(run_async)
    resume = _blocking(resume_async)
    score = _blocking(score_async)

    def report(self, run_id: str | None = None) -> Report:
        """Return the current report of a run, by default the latest."""
        state = self.path / "state"
        return report_of(with_parked(read_report(RunFolder.find(state, run_id)), state))

    def approve(self, approval_id: str) -> None:
        """Let one waiting call be made when its run goes on."""
        decide(self.path / "state", approval_id, Decision(approved=True))

    def deny(self, approval_id: str, reason: str | None = None) -> None:
        """Refuse one waiting call. The agent is told the reason."""
        decide(self.path / "state", approval_id, Decision(approved=False, reason=reason), self._env)

    def _launcher(self, method: EntryPoint, options: Mapping[str, Any]) -> Launcher:
        if unknown := options.keys() - {option.keyword for option in options_of(method)}:
            raise TypeError(f"Home.{method}() got an unexpected keyword argument {min(unknown)!r}")
        return Launcher(self.path, self._env, self._model, options)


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


def _callbacks(on_event: Callable[[Event], object] | None) -> RunCallbacks:
    if asyncio.iscoroutinefunction(on_event):
        raise FleetError("on_event is not awaited. Give a plain function, such as a queue's put_nowait.")
    loop = asyncio.get_running_loop()

    def watch(event: Event) -> None:
        try:
            if on_event:
                on_event(event)
        except Exception as error:
            # As with any callback in asyncio: an error in it is logged, and does not stop the run.
            loop.call_exception_handler({"message": "on_event failed", "exception": error})

    return RunCallbacks(watch)
