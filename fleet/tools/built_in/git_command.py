"""Parsing the argument of the `git` tool. Only the options that are listed here are let through."""

import re
import shlex
from dataclasses import dataclass, field

from fleet.tools.context import ToolRefused

_DIFF_LOOKS = (
    "-p -u --patch -s --no-patch --stat --numstat --shortstat --summary --name-only --name-status -U= "
    "--unified= -w --ignore-all-space -b -W --function-context --word-diff --no-color --no-ext-diff"
)
_COMMIT_LOOKS = "--oneline --format= --pretty= --date= --decorate --no-decorate --abbrev-commit"
_DIFF_CHOICES = "-M --find-renames --no-renames --diff-filter="
# For each subcommand, the options that choose commits and files, and those that only change how they look.
# An option that ends with `=` takes a value.
_OPTIONS = {
    "status": ("", "-s --short -b --branch -sb --porcelain -u -uall -uno"),
    "diff": (f"--cached --staged --merge-base {_DIFF_CHOICES}", _DIFF_LOOKS),
    "show": (_DIFF_CHOICES, f"{_DIFF_LOOKS} {_COMMIT_LOOKS}"),
    "log": (
        "-n= --max-count= --skip= --since= --after= --until= --before= --author= --grep= -i -S= -G= --all "
        f"--merges --no-merges --first-parent --follow --reverse {_DIFF_CHOICES}",
        f"{_DIFF_LOOKS} {_COMMIT_LOOKS}",
    ),
    "blame": ("", "-L= -w -s -e --date="),
}


@dataclass(slots=True)
class GitCommand:
    """A parsed command. `words` are revisions or paths, and `paths` what followed `--`."""

    subcommand: str
    choices: list[str] = field(default_factory=list)
    looks: list[str] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)


def parse_git_command(text: str) -> GitCommand:
    rest = _split(text)
    while rest[:1] in (["git"], ["--no-pager"]):
        del rest[0]
    if not rest or rest[0] not in _OPTIONS:
        raise ToolRefused(f"This tool only reads. Start the command with one of: {', '.join(_OPTIONS)}.")
    command = GitCommand(rest.pop(0))
    choices, looks = (names.split() for names in _OPTIONS[command.subcommand])
    while rest:
        word = rest.pop(0)
        if word == "--":
            command.paths, rest = rest, []
        elif not word.startswith("-"):
            command.words.append(word)
        elif command.subcommand in ("log", "show") and re.fullmatch(r"-\d+", word):
            command.choices.append(f"-n{word[1:]}")
        elif option := _option(word, choices, rest):
            command.choices.append(option)
        elif option := _option(word, looks, rest):
            command.looks.append(option)
        else:
            known = " ".join(name.removesuffix("=") for name in choices + looks)
            raise ToolRefused(f'"{word}" is not an option of this tool. {command.subcommand} takes: {known}')
    if any(re.search(r"%[-+ ]?G", option) for option in command.looks):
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
    """The option as one word with its value, which may be the next of `rest`. None if it is not known."""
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
