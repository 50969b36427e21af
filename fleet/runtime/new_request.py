"""Turning what a caller asks for into a run's order."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fleet.runtime.assembly import laid_over
from fleet.runtime.preflight import agent_named
from fleet.store.runs import RunRequest
from fleet.types.agent import Budget
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.images import Image, ImageTooLarge, read_image
from fleet.types.outcomes import Part

MOST_ATTACHMENTS = 5


def new_request(
    home: HomeConfig, goal: str, agent: str | None, workspace: Path, *, apply: bool
) -> RunRequest:
    """With an `agent` other than the root, the goal is its one part and no plan is made."""
    goal = goal.strip()
    chosen = None if agent is None else agent_named(home, agent)
    if chosen and chosen.name == home.root and chosen.is_orchestrator:
        chosen = None
    parts = (Part("a", chosen.name, goal),) if chosen else ()
    return RunRequest(goal, str(workspace.resolve()), parts, home.env.get("FLEET_MODEL"), apply)


def read_attachments(files: Sequence[Path]) -> tuple[Image, ...]:
    """They are kept in the run's order, so that a resume or a retry does not need the files."""
    if len(files) > MOST_ATTACHMENTS:
        raise FleetError(f"--attach: {len(files)} files are over the limit of {MOST_ATTACHMENTS}.")
    return tuple(map(_attachment, files))


def _attachment(file: Path) -> Image:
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


def amended(
    order: RunRequest,
    model: str | None,
    approve: tuple[str, ...],
    budget: Budget,
    max_items: int | None,
    test: str | None,
) -> RunRequest:
    """The order with all that was given laid over it."""
    if test is not None and not (isinstance(test, str) and test.strip() and "\0" not in test):
        raise FleetError(f'The test command is {test!r}. Give a shell command, such as "make test".')
    return replace(
        order,
        model=model or order.model,
        approve=tuple(dict.fromkeys(order.approve + approve)),
        budget=laid_over(order.budget, budget),
        max_items=max_items or order.max_items,
        test=test.strip() if test else order.test,
    )
