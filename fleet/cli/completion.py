"""`fleet completion`, and the answers that a shell gets when Tab is pressed."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.shell_completion import CompletionItem, get_completion_class

from fleet.cli.options import emit, home_path
from fleet.reports.text import one_line, printable
from fleet.types.errors import FleetError

if TYPE_CHECKING:
    from fleet.store.runs import RunFolder

PROGRAMS = ("fleet", "scorecard")
RUNS_OFFERED = 30

# Each value, and what a shell may show beside it.
Offers = Iterable[tuple[str, str]]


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
    """Have the command, and the subcommands among `words`, offer what the home holds."""
    for parameter in command.params:
        if offers := _OFFERS.get(parameter.name or ""):
            parameter.type = _FromHome(offers)
    if isinstance(command, click.Group):
        named = (command.get_command(click.Context(command), word) for word in words)
        if subcommand := next(filter(None, named), None):
            add_completions(subcommand, words)


class _FromHome(click.types.StringParamType):
    def __init__(self, offers: Callable[[Path], Offers]) -> None:
        self._offers = offers

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        given = ctx.params.get("home") or (ctx.parent.params.get("home") if ctx.parent else None)
        items = []
        # Whatever is wrong with the home, a Tab is no time to say so.
        with contextlib.suppress(Exception):
            for value, about in self._offers(home_path(given)):
                # Bash puts a value on the command line unquoted.
                if value.startswith(incomplete) and re.fullmatch(r"\w[\w.-]*", value):
                    items.append(CompletionItem(value, help=printable(one_line(about, 60)) or None))
        return items


def _agents(home: Path) -> Offers:
    return [(entry.name, "") for entry in sorted((home / "agents").iterdir()) if os.path.isdir(entry)]


def _newest(home: Path) -> "list[RunFolder]":
    from fleet.store.runs import RunFolder

    return RunFolder.all(home / "state")[::-1][:RUNS_OFFERED]


def _runs(home: Path) -> Iterator[tuple[str, str]]:
    for folder in _newest(home):
        with contextlib.suppress(FleetError):
            yield folder.id, folder.header().order.goal


def _approvals(home: Path) -> Iterator[tuple[str, str]]:
    from fleet.runtime.report import read_report

    for folder in _newest(home):
        with contextlib.suppress(FleetError):
            for each in read_report(folder).approvals:
                yield each.id, f"{each.agent} wants to call {each.tool}"


def _parked(home: Path) -> Offers:
    from fleet.store.parked import ParkedList

    return [(item["id"], str(item["task"])) for item in ParkedList(home / "state").read()]


# By the name of the parameter.
_OFFERS: dict[str, Callable[[Path], Offers]] = {
    "agent": _agents,
    "agents": _agents,
    "parent": _agents,
    "run_id": _runs,
    "approval_id": _approvals,
    "id_or_prefix": _parked,
    "ids": _parked,
}
