"""The parser of the `git` tool's command line. It refuses every option that is not listed here."""

import re
import shlex
from dataclasses import dataclass, field

from fleet.tools.context import ToolRefused

_DIFF_FORMAT = (
    "-p -u --patch -s --no-patch --stat --numstat --shortstat --summary --name-only --name-status -U= "
    "--unified= -w --ignore-all-space -b -W --function-context --word-diff --no-color --no-ext-diff"
)
_COMMIT_FORMAT = "--oneline --format= --pretty= --date= --decorate --no-decorate --abbrev-commit"
_DIFF_FILTER = "-M --find-renames --no-renames --diff-filter="
# For each subcommand, the options that filter commits and files, and those that only format the output.
# An option that ends with `=` takes a value.
_OPTIONS = {
    "status": ("", "-s --short -b --branch -sb --porcelain -u -uall -uno"),
    "diff": (f"--cached --staged --merge-base {_DIFF_FILTER}", _DIFF_FORMAT),
    "show": (_DIFF_FILTER, f"{_DIFF_FORMAT} {_COMMIT_FORMAT}"),
    "log": (
        "-n= --max-count= --skip= --since= --after= --until= --before= --author= --grep= -i -S= -G= --all "
        f"--merges --no-merges --first-parent --follow --reverse {_DIFF_FILTER}",
        f"{_DIFF_FORMAT} {_COMMIT_FORMAT}",
    ),
    "blame": ("", "-L= -w -s -e --date="),
}


@dataclass(slots=True)
class GitCommand:
    """A parsed git command. `words` are revisions or paths, and `paths` are what followed `--`."""

    subcommand: str
    filter_options: list[str] = field(default_factory=list)
    format_options: list[str] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)


def parse_git_command(text: str) -> GitCommand:
    rest = _split(text)
    while rest[:1] in (["git"], ["--no-pager"]):
        del rest[0]
    if not rest or rest[0] not in _OPTIONS:
        raise ToolRefused(f"This tool only reads. Start the command with one of: {', '.join(_OPTIONS)}.")
    command = GitCommand(rest.pop(0))
    filter_options, format_options = (names.split() for names in _OPTIONS[command.subcommand])
    while rest:
        word = rest.pop(0)
        if word == "--":
            command.paths, rest = rest, []
        elif not word.startswith("-"):
            command.words.append(word)
        elif command.subcommand in ("log", "show") and re.fullmatch(r"-\d+", word):
            command.filter_options.append(f"-n{word[1:]}")
        elif option := _option(word, filter_options, rest):
            command.filter_options.append(option)
        elif option := _option(word, format_options, rest):
            command.format_options.append(option)
        else:
            known = " ".join(name.removesuffix("=") for name in filter_options + format_options)
            raise ToolRefused(f'"{word}" is not an option of this tool. {command.subcommand} takes: {known}')
    if any(re.search(r"%[-+ ]?G", option) for option in command.format_options):
        raise ToolRefused("A format may not hold %G, which would run a program to check signatures.")
    return command


def _split(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise ToolRefused(f"The command cannot be read: {error}.") from None
    if "\0" in text or {"|", "&&", "||", ";", ">"} & set(words):
        raise ToolRefused("There is no shell here. Give one git command, with no pipe or redirection.")
    return words


def _option(word: str, known: list[str], rest: list[str]) -> str | None:
    """Return a known option joined to its value, which may be taken from `rest`. None if it is unknown."""
    if word in known and not word.endswith("="):
        return word
    long = word.startswith("--")
    name, _, value = word.partition("=") if long else (word[:2], "", word[2:])
    if f"{name}=" not in known:
        return None
    if word == name and rest:
        value = rest.pop(0)
    if not value and not long:  # Git would take the next word that it is given for the value.
        raise ToolRefused(f"{name} needs a value.")
    return f"{name}={value}" if long else name + value
