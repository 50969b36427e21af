"""The table of subcommands, and the click group that imports one only when it is used."""

import importlib
from typing import TYPE_CHECKING, NamedTuple

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


class CommandEntry(NamedTuple):
    """A subcommand's `module:function` in this package, and the first sentence of its help.

    The sentence is repeated here so that `fleet --help` imports no command. A test keeps the two the same.
    """

    location: str
    summary: str


# The sections of `fleet --help`.
SECTIONS = {
    "Set up": {
        "init": CommandEntry("init:init", "Make a home with the shipped agents and their evals."),
        "add": CommandEntry(
            "add:add", "Add a shipped agent, or someone else's after showing what it could do."
        ),
        "remove": CommandEntry("remove:remove", "Remove agents, from their parents and the baseline too."),
        "new": CommandEntry(
            "folders:new", "Add an agent: a commented folder, and its name in a parent's subagents."
        ),
        "import": CommandEntry(
            "importing:import_agents", "Convert Claude Code subagent files into agent folders."
        ),
        "doctor": CommandEntry(
            "doctor:doctor", "Say whether the models, sandbox, tests and agents are ready."
        ),
        "completion": CommandEntry(
            "completion:completion", "Print the script that makes Tab complete agents and ids."
        ),
    },
    "Run": {
        "run": CommandEntry("run:run", "Run a goal."),
        "chat": CommandEntry("chat:chat", "Run goals at a prompt, each following up on the last."),
        "resume": CommandEntry("run:resume", "Go on with a run, by default the latest."),
        "approve": CommandEntry("approve:approve", "Let one waiting call be made."),
        "deny": CommandEntry("approve:deny", "Refuse one waiting call."),
        "parked": CommandEntry("parked:parked", "Work the list of parts that did not pass."),
    },
    "Changes": {
        "diff": CommandEntry("changes:diff", "Print a run's file changes, by default the latest's."),
        "undo": CommandEntry(
            "changes:undo", "Take back a run's changes, by default the latest still in place."
        ),
        "apply": CommandEntry("changes:apply", "Land the changes that --no-apply left, or that were undone."),
    },
    "Look back": {
        "runs": CommandEntry("runs:runs", "List the runs, newest first."),
        "show": CommandEntry("runs:show", "Print a run's report, by default the latest's."),
    },
    "Inspect": {
        "list": CommandEntry("folders:list_agents", "List the agents, with their roles and models."),
        "check": CommandEntry("folders:check", "List every problem in the agent folders and evals."),
        "audit": CommandEntry(
            "audit:audit", "Show all that each agent can cause, through its subagents too."
        ),
        "plan": CommandEntry("plan:plan", "Show a graph's shape and what the rule table says."),
    },
    "Measure": {
        "scorecard": CommandEntry(
            "scorecard:scorecard", "Run the agents' eval cases, and compare with a baseline."
        ),
        "cases": CommandEntry("cases:cases", "Make eval cases from the project's history."),
        "improve": CommandEntry(
            "improve:improve", "Propose better instructions, and test them on unseen cases."
        ),
        "calibrate": CommandEntry(
            "calibrate:calibrate",
            "Measure the grader against labelled examples, by default those of evals/calibration.yaml.",
        ),
    },
    "Serve": {
        "schedule": CommandEntry(
            "schedule:schedule", "Run goals at the times that agents/NAME/schedules/ gives."
        ),
        "serve": CommandEntry("serve:serve", "Offer agents as MCP tools."),
        "worker": CommandEntry("worker:worker", "Take attempts and cases from Temporal, until stopped."),
    },
}
COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}


class LazyGroup(click.Group):
    """The group of the commands in the table. Listing or completing their names imports none of them."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, name = COMMANDS[cmd_name].location.split(":")
        command: click.Command = getattr(importlib.import_module(f"fleet.cli.{module}"), name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), entry.summary) for name, entry in section.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        from click.shell_completion import CompletionItem

        names = [CompletionItem(name) for name in COMMANDS if name.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)
