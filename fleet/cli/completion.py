"""`fleet completion`, and Tab completion of agents' names and of ids."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.shell_completion import CompletionItem, get_completion_class

from fleet.cli.options import home_path
from fleet.cli.output import emit
from fleet.reports.text import one_line, printable
from fleet.types.errors import FleetError

if TYPE_CHECKING:
    from fleet.store.runs import RunFolder

PROGRAMS = ("fleet", "scorecard")
MAX_RUNS = 30

# Values to complete, each with a description that a shell may show.
Candidates = Iterable[tuple[str, str]]


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that makes Tab complete agents and ids.

    \b
    bash, in ~/.bashrc:       eval "$(fleet completion bash)"
    zsh, after compinit:      eval "$(fleet completion zsh)"
    fish, in config.fish:     fleet completion fish | source
    """
    script = get_completion_class(shell)
    assert script is not None
    for name in PROGRAMS:
        emit(script(click.Command(name), {}, name, f"_{name.upper()}_COMPLETE").source())


def add_completions(command: click.Command, words: list[str]) -> None:
    """Make the command, and the subcommands among `words`, complete values from the home."""
    for parameter in command.params:
        if candidates := _CANDIDATES.get(parameter.name or ""):
            parameter.type = _CompletedFromHome(candidates)
    if isinstance(command, click.Group):
        named = (command.get_command(click.Context(command), word) for word in words)
        if subcommand := next(filter(None, named), None):
            add_completions(subcommand, words)


class _CompletedFromHome(click.types.StringParamType):
    """A string parameter whose completions are read from the home."""

    def __init__(self, candidates: Callable[[Path], Candidates]) -> None:
        self._candidates = candidates

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        given = ctx.params.get("home") or (ctx.parent.params.get("home") if ctx.parent else None)
        items = []
        # Completion prints no errors, whatever is wrong with the home.
        with contextlib.suppress(Exception):
            for value, about in self._candidates(home_path(given)):
                # Bash puts a value on the command line unquoted.
                if value.startswith(incomplete) and re.fullmatch(r"\w[\w.-]*", value):
                    items.append(CompletionItem(value, help=printable(one_line(about, 60)) or None))
        return items


def _agents(home: Path) -> Candidates:
    return [(entry.name, "") for entry in sorted((home / "agents").iterdir()) if os.path.isdir(entry)]


def _newest_runs(home: Path) -> "list[RunFolder]":
    from fleet.store.runs import RunFolder

    return RunFolder.all(home / "state")[::-1][:MAX_RUNS]


def _runs(home: Path) -> Iterator[tuple[str, str]]:
    for folder in _newest_runs(home):
        with contextlib.suppress(FleetError):
            yield folder.id, folder.header().order.goal


def _approvals(home: Path) -> Iterator[tuple[str, str]]:
    from fleet.runtime.report import read_report

    for folder in _newest_runs(home):
        with contextlib.suppress(FleetError):
            for each in read_report(folder).approvals:
                yield each.id, f"{each.agent} wants to call {each.tool}"


def _parked(home: Path) -> Candidates:
    from fleet.store.parked import ParkedList

    return [(item["id"], str(item["task"])) for item in ParkedList(home / "state").read()]


# What completes each parameter, by its name.
_CANDIDATES: dict[str, Callable[[Path], Candidates]] = {
    "agent": _agents,
    "agents": _agents,
    "parent": _agents,
    "run_id": _runs,
    "approval_id": _approvals,
    "id_or_prefix": _parked,
    "ids": _parked,
}
