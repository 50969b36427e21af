"""Write commands.md from the commands' own help: `python docs/commands.py`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import click

from fleet.cli import fleet
from fleet.cli.commands import SECTIONS

Option = tuple[str, str]

PAGE = Path(__file__).with_suffix(".md")
TOP = """\
<!-- Written by `python docs/commands.py`. To change it, edit the help in fleet/cli. -->

# Commands

Each command takes `-h` or `--help`, and `fleet --version` prints the release. `scorecard` is short for
`fleet scorecard`. Wrong usage exits 2. [Formats](formats.md#json-output) lists what `--json` prints."""
# Many commands take these, so they are described once.
SHARED = ("--home", "--model", "--json", "--on", "--address", "--namespace", "--queue", "--listen", "--wait")


def page() -> str:
    top = click.Context(fleet, info_name="fleet")
    names = [name for section in SECTIONS.values() for name in section]
    index = [(title, ", ".join(f"[`{n}`](#fleet-{n})" for n in each)) for title, each in SECTIONS.items()]
    shared = [option for option in _options(_below(top, "run")) if _flag(option) in SHARED]
    blocks = [TOP, _table(("To", "Commands"), index), "## Shared options", _options_table(shared)]
    for name in names:
        blocks += _section(_below(top, name), f"fleet {name}", shared)
    return "\n\n".join(blocks) + "\n"


def _section(context: click.Context, words: str, shared: list[Option]) -> Iterator[str]:
    command, options = context.command, _options(context)
    yield f"{'#' * len(words.split())} {words}"
    yield f"```text\n{' '.join([words, *command.collect_usage_pieces(context)])}\n```"
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        kept = paragraph.removeprefix("\b\n")  # Click's mark for lines that must stay as they are.
        yield _text(paragraph) if kept == paragraph else f"```text\n{kept}\n```"
    if own := [option for option in options if option not in shared]:
        yield _options_table(own)
    if flags := [f"`{_flag(option)}`" for option in shared if option in options]:
        yield f"[Shared options](#shared-options): {', '.join(flags)}."
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from _section(_below(context, name), f"{words} {name}", shared)


def _below(parent: click.Context, name: str) -> click.Context:
    assert isinstance(parent.command, click.Group)
    command = parent.command.get_command(parent, name)
    assert command is not None
    return click.Context(command, parent, name)


def _options(context: click.Context) -> list[Option]:
    options = (each for each in context.command.params if isinstance(each, click.Option))
    return [record for each in options if (record := each.get_help_record(context))]


def _flag(option: Option) -> str:
    return option[0].split()[0]


def _options_table(options: list[Option]) -> str:
    return _table(("Option", "Does"), [(f"`{usage}`", _text(does)) for usage, does in options])


def _table(head: tuple[str, str], rows: list[tuple[str, str]]) -> str:
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in [head, ("---", "---"), *rows])
    return "\n".join(f"| {line} |" for line in lines)


def _text(text: str) -> str:
    """On one line, with what Markdown would take for a mark escaped, outside code spans."""
    return re.sub(r"(`[^`]*`)|\*|<(?=\w)", lambda found: found[1] or f"\\{found[0]}", " ".join(text.split()))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
