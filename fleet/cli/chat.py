"""`fleet chat`: a prompt at which each goal follows up on the one before."""

import contextlib
import shlex
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from fleet.cli.changes import choose_run_to_undo
from fleet.cli.commands import COMMANDS, LazyGroup
from fleet.cli.options import home_option, model_option
from fleet.cli.output import emit
from fleet.cli.run import (
    agent_option,
    continue_from_option,
    continue_option,
    no_branch_option,
    run_to_continue,
    with_no_branch,
)
from fleet.cli.run_options import RunArguments, run_options, workspace_option
from fleet.cli.terminal import run_in_terminal
from fleet.reports.runs import totals_text
from fleet.reports.text import aligned
from fleet.runtime.assembly import RunCallbacks
from fleet.runtime.change_commands import run_to_apply
from fleet.runtime.claims import Claims
from fleet.runtime.launch import Launcher
from fleet.runtime.preflight import did_you_mean
from fleet.runtime.run_report import RunReport
from fleet.runtime.thread import retries_of
from fleet.runtime.totals import totals_of
from fleet.store.chat_history import ChatHistory
from fleet.store.events import Event
from fleet.store.runs import RunFolder
from fleet.store.secrets import Secrets
from fleet.types.errors import FleetError

# Fleet's own commands, which take their usual arguments here.
FLEET_COMMANDS = {
    "diff": "Print what the last run changed.",
    "undo": "Take back the last run's changes. Again, those of the run before.",
    "apply": "Land what the last run left as a patch, or what /undo last took back.",
    "show": "Print the last run's report again.",
    "resume": "Go on with the last run.",
    "approve": "Say yes to something that was left for later.",
    "deny": "Say no to it.",
    "parked": "List what did not pass. Also: /parked show, retry, accept or drop ID.",
}
CHAT_COMMANDS = {
    "cost": "Add up the runs of this chat.",
    "new": "Start a new thread: the next goal is told nothing of the earlier ones.",
    "help": "List these commands.",
    "quit": "Leave, as Ctrl-D does.",
}
SLASH_COMMANDS = FLEET_COMMANDS | CHAT_COMMANDS
# What people type from habit, and never mean as a goal.
HABITS = {"exit": "quit", "/exit": "quit", "quit": "quit", "help": "help", "?": "help"}


@click.command()
@agent_option
@continue_option
@continue_from_option
@no_branch_option
@workspace_option
@run_options("run")
@model_option
@home_option
def chat(
    agent: str | None,
    latest: bool,
    run_id: str | None,
    no_branch: bool,
    workspace: Path,
    options: Mapping[str, Any],
    model: str | None,
    home: Path | None,
) -> int:
    """Run goals at a prompt, each following up on the last. The options apply to every goal."""
    from fleet.cli.chat_prompt import open_prompt

    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)):
        raise FleetError('fleet chat needs a terminal. In a script, use: fleet run --continue "your goal"')
    options = with_no_branch(options, no_branch)
    launcher = RunArguments(options, None, model, home, as_json=False, events=False).launcher()
    session = Chat(launcher, agent, workspace, run_to_continue(latest, run_id, launcher.home_path, workspace))
    emit("Type a goal, or /help. Ctrl-C stops a run, and Ctrl-D leaves.")
    if session.followed:
        emit(f"Following up on run {session.followed}.")
    prompt = open_prompt(session.earlier_lines(), SLASH_COMMANDS)
    with contextlib.suppress(EOFError):
        while True:
            with contextlib.suppress(KeyboardInterrupt, click.Abort):
                session.handle(prompt.prompt())
    if session.followed:
        emit(f"To come back to this thread: fleet chat --continue-from {session.followed}")
    return 0


class Chat:
    """The state of one chat. `followed` is the id of the run that the next goal follows up on."""

    def __init__(self, launcher: Launcher, agent: str | None, workspace: Path, followed: str | None) -> None:
        self._launcher, self._agent, self._workspace = launcher, agent, workspace
        self._state = launcher.home_path / "state"
        self._history: ChatHistory | None = ChatHistory(self._state)
        # Preparing a run costs nothing, and finds a broken home or a wrong option before the first prompt.
        self._secrets = self._current_secrets()
        self.followed = followed
        self._run_ids = [followed] if followed else []

    def earlier_lines(self) -> list[str]:
        """Return what was typed in this home's earlier chats, oldest first."""
        try:
            return self._history.read() if self._history else []
        except FleetError as error:
            self._stop_history(error)
            return []

    def handle(self, line: str) -> None:
        """Act on one typed line, and print any error. Raises `EOFError` to leave the chat."""
        if not line.strip():
            return
        self._remember(line)
        try:
            if (command := _as_command(line)) is None:
                self._run_goal(line)
            else:
                self._run_command(command)
        except click.ClickException as error:
            emit(error.format_message(), err=True)
        except FleetError as error:
            emit(str(error), err=True)
        emit("")

    def _current_secrets(self) -> Secrets:
        return Secrets.of(self._launcher.new_run("", self._agent, self._workspace).home)

    def _remember(self, line: str) -> None:
        # A key may have been added to the home since the last line.
        with contextlib.suppress(FleetError):
            self._secrets = self._current_secrets()
        try:
            if self._history:
                self._history.add(self._secrets.redact(line))
        except FleetError as error:
            self._stop_history(error)

    def _stop_history(self, error: FleetError) -> None:
        self._history = None
        emit(f"warning: this chat's history will not be saved. {error}", err=True)

    def _run_goal(self, goal: str) -> None:
        run = self._launcher.new_run(goal, self._agent, self._workspace, self.followed)

        async def execute(callbacks: RunCallbacks) -> RunReport:
            def watch(event: Event) -> None:
                # Noted at the start, since a run that is stopped returns no report.
                if event.kind == "started":
                    self.followed = event.data["run_id"]
                    self._run_ids.append(event.data["run_id"])
                callbacks.watch(event)

            return await run.execute(replace(callbacks, watch=watch))

        run_in_terminal(execute, as_json=False)

    def _run_command(self, command: str) -> None:
        name, *rest = command.split(maxsplit=1) or ["help"]
        if name not in SLASH_COMMANDS:
            raise FleetError(
                f"There is no command /{name}{did_you_mean(name, SLASH_COMMANDS)} /help lists them. "
                "To send this as a goal, start it with a space."
            )
        if name in FLEET_COMMANDS:
            self._run_fleet_command(name, "".join(rest))
        elif rest:
            raise FleetError(f"/{name} takes no arguments.")
        elif name == "cost":
            runs = self._runs()
            emit(totals_text(totals_of(runs), by_day=False) if runs else "Nothing has run in this chat yet.")
        elif name == "new":
            self.followed = None
            emit("The next goal starts a new thread.")
        elif name == "help":
            emit(aligned([(f"/{each}", does) for each, does in SLASH_COMMANDS.items()]))
            emit("\nThe first of these take the arguments of fleet's own commands, as in: /diff --help")
        else:
            raise EOFError

    def _run_fleet_command(self, name: str, arguments: str) -> None:
        try:
            words = shlex.split(arguments)
        except ValueError as error:
            raise FleetError(f"/{name}: {error}.") from None
        group = LazyGroup()
        command = group.get_command(click.Context(group), name)
        assert command is not None
        # The default is this chat's last run, since the home's latest may be another terminal's.
        runs = self._runs()
        choose = {"undo": choose_run_to_undo, "apply": run_to_apply}.get(name, lambda runs: runs[-1])
        # Click calls the function only if no run is named.
        defaults = {"home": self._launcher.home_path, "run_id": lambda: choose(runs).id if runs else None}
        with (
            contextlib.suppress(click.exceptions.Exit),
            command.make_context(f"/{name}", words, default_map=defaults) as context,
        ):
            if "run_id" in context.params and context.params["run_id"] is None:
                raise FleetError(f"Nothing has run in this chat yet. Name a run, as in: /{name} RUN")
            command.invoke(context)

    def _runs(self) -> list[RunFolder]:
        """Return this chat's runs and the retries of what they parked, oldest first, unless pruned."""
        stored = Claims(self._state).runs
        ours = {*self._run_ids, *(run.id for run in retries_of(self._run_ids, stored))}
        return [folder for folder in RunFolder.all(self._state) if folder.id in ours]


def _as_command(line: str) -> str | None:
    """Return a command without its slash, or None for a goal. A command that a report gave may be pasted."""
    program, _, rest = line.partition(" ")
    if program == "fleet" and rest.partition(" ")[0] in COMMANDS:
        return rest
    return HABITS.get(line.rstrip().lower()) or (line[1:] if line.startswith("/") else None)
