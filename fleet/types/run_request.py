"""What a run is asked to do, and the definition of every run option.

To add an option, add a field with an `Option` at the end of `RunRequest`, and read it where it is needed as
`scope.run.request.NAME`. The commands, the Python API, the run's `run.json` and workers follow the field.
"""

import functools
import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from fleet.types.agent import Budget
from fleet.types.errors import FleetError
from fleet.types.images import Image, ImageTooLarge, read_image
from fleet.types.outcomes import Part
from fleet.types.schedule import Trigger
from fleet.types.thread import Thread
from fleet.types.work import Action, Feedback

MAX_ATTACHMENTS = 5

# The ways to start or continue a run. "run" and "resume" are also methods of the Python API.
EntryPoint = Literal["run", "resume", "retry", "serve"]


@dataclass(frozen=True, slots=True)
class Option:
    """The definition of a run option. Its name, stored type and default are those of its field."""

    flag: str
    help: str
    # Checks a caller's value, which may be of any type, and returns the value to store. Raises `FleetError`.
    validate: Callable[[Any], Any]
    # The type of the flag's argument. A `bool` flag has no argument, and gives the opposite of the default.
    takes: type[str | int | bool | Path] = str
    metavar: str | None = None
    minimum: int | None = None
    repeatable: bool = False
    # Turns the command line's text into the value that a Python caller would pass. Raises `ValueError`.
    parse: Callable[[Any], Any] | None = None
    # Combines the stored value with one that a resume or a retry gives.
    merge: Callable[[Any, Any], Any] = lambda stored, given: given
    # Whether `fleet parked retry` takes the stored value over: from the run that parked the item ("always"),
    # only from an unfinished retry that it resumes ("when resumed"), or from neither.
    retry_keeps: Literal["always", "when resumed", "never"] = "when resumed"
    offered_by: tuple[EntryPoint, ...] = ("run", "resume", "retry")
    # Other help text for some of those commands.
    help_for: Mapping[EntryPoint, str] = field(default_factory=dict)
    # The name that Python callers use, if it is not the field's.
    keyword: str = ""
    # Filled in from the field.
    default: Any = None


def _read_attachments(given: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> tuple[Image, ...]:
    """Read the images now, so that a resume or a retry does not need the files."""
    files = [given] if isinstance(given, str | os.PathLike) else list(given)
    if len(files) > MAX_ATTACHMENTS:
        raise FleetError(f"--attach: {len(files)} files are over the limit of {MAX_ATTACHMENTS}.")
    return tuple(_read_attachment(Path(file)) for file in files)


def _read_attachment(file: Path) -> Image:
    try:
        file.stat()
        image = read_image(file, file.name.encode(errors="replace").decode())
    except OSError as error:
        raise FleetError(f"--attach: cannot read {file}: {error.strerror}.") from None
    except ImageTooLarge as error:
        raise FleetError(f"--attach: {error}") from None
    if image is None:
        raise FleetError(
            f"--attach: {file} is not a PNG or JPEG. Put it in the workspace, and name it in the goal."
        )
    return image


def name_tuple(given: Iterable[str]) -> tuple[str, ...]:
    """Return the names as a tuple. A lone string is one name."""
    return (given,) if isinstance(given, str) else tuple(given)


def _parse_budget(texts: tuple[str, ...]) -> Budget:
    amounts: dict[str, float] = {}
    for limit in (each for text in texts for each in text.split(",")):
        name, _, amount = limit.strip().partition("=")
        try:
            amounts[name] = int(amount) if name == "tokens" else float(amount)
        except ValueError:
            amounts[name] = math.nan
        if name not in ("usd", "tokens", "minutes") or not 0 < amounts[name] < math.inf:
            raise ValueError(f'"{limit}" is not of the form usd=5, tokens=200000 or minutes=30.')
    return Budget(amounts.get("usd"), int(amounts.get("tokens", 0)) or None, amounts.get("minutes"))


def _validate_budget(budget: Budget) -> Budget:
    for name, limit in asdict(budget).items():
        if limit is not None:
            _validate_limit(name, limit, whole=name == "tokens")
    return budget


def _validate_limit(name: str, limit: object, *, whole: bool) -> float:
    if not (isinstance(limit, int | float) and 0 < limit < math.inf) or (whole and isinstance(limit, float)):
        raise FleetError(f"{name} is {limit!r}. Give a {'whole ' * whole}number above 0, or None.")
    return limit


def merge_budgets(base: Budget, override: Budget) -> Budget:
    """Return `base` with each limit that `override` sets replaced."""
    return replace(base, **{name: limit for name, limit in asdict(override).items() if limit is not None})


def _validate_test_command(command: object) -> str:
    if not (isinstance(command, str) and command.strip() and "\0" not in command):
        raise FleetError(f'The test command is {command!r}. Give a shell command, such as "make test".')
    return command.strip()


def _validate_branch(name: object) -> str | None:
    """Refuse what could not be shown or stored. Git checks the rest before the run starts.

    False asks for no branch, where a follow-up would otherwise go on with one.
    """
    if name is False:
        return None
    if not (isinstance(name, str) and name and name.isprintable()):
        raise FleetError(f"--branch: {name!r} is not a valid name for a branch. Try one like fleet/fix.")
    return name


@dataclass(frozen=True, slots=True)
class RetriedItem:
    """The parked item that a part of a retry tries again.

    `nested` holds the ids of the items that were parked inside it. `sources` names the earlier runs whose
    work this takes over, each with its part there. An item written by hand has the run "". The first release
    stored no sources.
    """

    item: str
    goal: str
    agent: str | None
    task: str
    nested: tuple[str, ...] = ()
    feedback: Feedback | None = None
    sources: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class RunRequest:
    """What a run was asked to do, and with which options. It is stored in the run's header.

    If `parts` are given, no plan is made. `model` replaces the home's default model. A retry also has three
    mappings by part id: the `inputs` and the external `actions` that the part had in an earlier run, and in
    `retries` the parked item that it tries again. `thread` holds the earlier runs that it follows up on,
    and `schedule` says which schedule started it, and for what time.
    """

    goal: str
    workspace: str
    parts: tuple[Part, ...] = ()
    model: str | None = None
    inputs: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    actions: Mapping[str, tuple[Action, ...]] = field(default_factory=dict)
    retries: Mapping[str, RetriedItem] = field(default_factory=dict)
    thread: Thread | None = None
    schedule: Trigger | None = None

    # The options, in the order of `--help`.
    apply: Annotated[
        bool,
        Option(
            "--no-apply",
            "Leave accepted changes as a patch in the run's folder.",
            takes=bool,
            validate=bool,
            retry_keeps="always",
            offered_by=("run", "serve"),
            help_for={"serve": "Leave accepted changes as a patch in each run's folder."},
        ),
    ] = True
    attachments: Annotated[
        tuple[Image, ...],
        Option(
            "--attach",
            "A PNG or JPEG that the models are shown with the goal. Repeatable.",
            takes=Path,
            metavar="FILE",
            repeatable=True,
            validate=_read_attachments,
            retry_keeps="always",
            offered_by=("run",),
            keyword="attach",
        ),
    ] = ()
    approve: Annotated[
        tuple[str, ...],
        Option(
            "--approve",
            "Approve every call to this tool in this run.",
            metavar="TOOL",
            repeatable=True,
            validate=name_tuple,
            merge=lambda stored, given: tuple(dict.fromkeys(stored + given)),
            retry_keeps="never",
        ),
    ] = ()
    budget: Annotated[
        Budget,
        Option(
            "--budget",
            "usd=5, tokens=200000 or minutes=30.",
            metavar="KIND=N",
            repeatable=True,
            parse=_parse_budget,
            validate=_validate_budget,
            merge=merge_budgets,
            offered_by=("run", "resume", "retry", "serve"),
        ),
    ] = Budget()
    max_items: Annotated[
        int | None,
        Option(
            "--max-items",
            "Let each fan-out do N items before it asks.",
            takes=int,
            metavar="N",
            minimum=1,
            validate=functools.partial(_validate_limit, "max_items", whole=True),
        ),
    ] = None
    test: Annotated[
        str | None,
        Option(
            "--test",
            "The project's test command for this run, in place of project.test.",
            metavar="COMMAND",
            validate=_validate_test_command,
            retry_keeps="always",
        ),
    ] = None
    review_plan: Annotated[
        bool,
        Option(
            "--review-plan",
            "Show the plan, and wait for a yes, a no or a correction.",
            takes=bool,
            validate=bool,
            retry_keeps="never",
            offered_by=("run",),
        ),
    ] = False
    branch: Annotated[
        str | None,
        Option(
            "--branch",
            "Commit each accepted part to this git branch, and leave your files alone.",
            metavar="NAME",
            validate=_validate_branch,
            retry_keeps="always",
            offered_by=("run",),
        ),
    ] = None

    def amended(self, given: Mapping[str, Any]) -> "RunRequest":
        """Return the request with a caller's options, by keyword, validated and merged in.

        An option that is None, or at its default, was not given and keeps its stored value.
        """
        changes = {}
        for name, option in OPTIONS.items():
            value = given.get(option.keyword)
            if value is not None and (value := option.validate(value)) != option.default:
                changes[name] = option.merge(getattr(self, name), value)
        return replace(self, **changes)

    def without_work(self) -> "RunRequest":
        """Return the request's workspace, model and options, without its goal and parts."""
        return replace(self, goal="", parts=(), inputs={}, actions={}, retries={}, schedule=None)

    def for_retry(self, *, resumed: bool) -> "RunRequest":
        """Return the request with the options that a retry does not keep set to their defaults."""
        kept = ("always", "when resumed") if resumed else ("always",)
        defaults = {name: each.default for name, each in OPTIONS.items() if each.retry_keeps not in kept}
        return replace(self, **defaults)


# Every option by the name of its field, with `keyword` and `default` filled in.
OPTIONS: Mapping[str, Option] = {
    each.name: replace(option, keyword=option.keyword or each.name, default=each.default)
    for each in fields(RunRequest)
    for option in getattr(each.type, "__metadata__", ())
}


def options_of(entry_point: EntryPoint) -> list[Option]:
    """Return the options that a command, or the method of the same name, accepts."""
    return [option for option in OPTIONS.values() if entry_point in option.offered_by]
