"""The `git` tool, which reads the history and uncommitted changes of the user's real repository."""

import itertools
import os
import posixpath
import re
from typing import TYPE_CHECKING

from fleet.tools.built_in.definition import PATHS, BuiltInTool
from fleet.tools.built_in.git_command import GitCommand, parse_git_command
from fleet.tools.context import BuiltInContext, ToolRefused
from fleet.types.errors import ToolError
from fleet.types.numbered import PAGE_CHARACTERS

if TYPE_CHECKING:
    from fleet.workspace.shadow_repository import ShadowRepository

DEFAULT_COMMITS = 20
MAX_EXCLUSION_ROUNDS = 30

_FIXED_OPTIONS = {
    "status": ["--ignore-submodules=dirty"],
    "diff": ["--ignore-submodules=dirty", "--relative"],
    "log": ["--relative", f"-n{DEFAULT_COMMITS}"],
    "show": ["--relative", "--diff-merges=first-parent"],
}


# It is replaceable because folders may have had an own tool named `git` before Fleet had this one.
@BuiltInTool(
    effect="read", settings=PATHS, reads_files="contents", exposes_private_data=True, replaceable=True
)
def git(ctx: BuiltInContext, command: str) -> str:
    """Read the project's real git repository: status, diff, log, show or blame.

    Args:
        command: Such as `diff HEAD` for all uncommitted changes, `log -5 -- src`, or `show HEAD~1:README.md`.
    """
    from fleet.workspace.shadow_repository import shadow_repository

    parsed = parse_git_command(command)
    with shadow_repository(ctx.sandbox, ctx.grant.timeout) as repository:
        output, notes = _run_command(ctx, repository, parsed)
    output = os.fsencode(output).decode(errors="replace")
    ctx.add_source(f"git {command.removeprefix('git ')}", output)
    if not ctx.for_model:
        return output
    if len(output) > PAGE_CHARACTERS:
        notes.append("[This is long. To see all of it, use --stat, and then name a few paths at a time.]")
    return "\n".join([output.removesuffix("\n") or "(no output)", *notes])


def _run_command(
    ctx: BuiltInContext, repository: "ShadowRepository", command: GitCommand
) -> tuple[str, list[str]]:
    """Run a parsed command. Return git's output, and notes on what it leaves out."""
    kind = command.subcommand
    if kind == "show" and len(command.words) == 1 and ":" in command.words[0]:
        revision, _, path = command.words[0].rpartition(":")
        if not revision or not _names_commits(repository, revision):
            raise ToolError(f'"{revision}" is not a commit. Write it as in HEAD:README.md.')
        return repository.run("cat-file", "blob", f"{revision}:./{_allowed_file(ctx, path)}"), []
    revisions, paths = _revisions_and_paths(ctx, repository, command)
    if kind in ("status", "diff", "blame"):
        repository.use_current_files()
    if kind == "blame":
        if len(paths) != 1:
            raise ToolError("Give blame one file, as in `blame -L 10,20 src/app.py`.")
        return repository.run(
            kind, *command.format_options, *revisions, "--", _allowed_file(ctx, paths[0])
        ), []
    if kind == "diff":
        repository.add_untracked()
    words = [kind, *_FIXED_OPTIONS[kind], *command.filter_options, *revisions]
    paths = paths or _default_paths(ctx, repository)
    if kind in ("log", "show") and not paths:
        words += ["--full-history", "--sparse"]  # Excluding a file must not hide its commits.
    exclusions = _exclusions(ctx, repository, words, paths)
    output = repository.run(*words, *command.format_options, "--", *paths, *exclusions)
    notes = []
    # After a search with `log -S`, this note would tell what a protected file holds.
    if exclusions and kind != "log":
        notes.append("[Files that are protected, or outside the allowed paths, are left out.]")
    if kind == "log" and not any(each.startswith(("-n", "--max-count")) for each in command.filter_options):
        notes.append(f"[At most {DEFAULT_COMMITS} commits are shown. For others, use -n or --skip.]")
    if kind == "diff" and not (output or revisions):
        notes.append(
            "[`diff HEAD` shows all uncommitted changes, staged or not, and `show` the last commit.]"
        )
    return output, notes


def _revisions_and_paths(
    ctx: BuiltInContext, repository: "ShadowRepository", command: GitCommand
) -> tuple[list[str], list[str]]:
    revisions, paths = [], []
    for word in command.words:
        if command.subcommand != "status" and _names_commits(repository, word):
            revisions.append(word)
        elif "*" in word or ctx.unchecked_path(word).exists():
            paths.append(word)
        else:
            raise ToolError(f'"{word}" is no commit and no file. Put the path of a deleted file after `--`.')
    return revisions, [_relative_path(ctx, path) for path in paths + command.paths]


def _names_commits(repository: "ShadowRepository", word: str) -> bool:
    """Return whether a word is a commit or a range. A blob or a tree is refused: it has no path to check."""
    try:
        names = repository.run("rev-parse", "--revs-only", word, "--").split()
        return bool(names and repository.run("rev-parse", *(f"{name}^{{commit}}" for name in names), "--"))
    except ToolError:
        return False


def _relative_path(ctx: BuiltInContext, path: str) -> str:
    """Return a path relative to the workspace. Links are not resolved, as an old commit may not have them."""
    name = ctx.real_name(path) if path.startswith("/") else posixpath.normpath(path)
    if name.startswith(":") or name.partition("/")[0] == "..":
        raise ToolRefused(f'"{path}" is not a plain path inside the workspace.')
    if name != "." and ctx.sandbox.context.bounds.protects(name):
        raise ToolRefused(f"{path} is protected: no tool may read or change it.")
    return name


def _allowed_file(ctx: BuiltInContext, path: str) -> str:
    if _forbidden_part(ctx, name := _relative_path(ctx, path)):
        raise ToolRefused(f'"{path}" is outside the paths that the policy allows.')
    return name


def _forbidden_part(ctx: BuiltInContext, name: str) -> str | None:
    """Return the file, or the protected folder that holds it, if the agent may not see it."""
    from fleet.workspace.paths import prefixes

    if protected := next(filter(ctx.sandbox.context.bounds.protects, prefixes(name)), None):
        return protected
    return None if ctx.allows(name) else name


def _default_paths(ctx: BuiltInContext, repository: "ShadowRepository") -> list[str]:
    """Return the folders that hold all that the agent may see, or none if that is the whole repository."""
    if ctx.grant.paths is None:
        return ["."] if repository.prefix else []
    fixed = (
        itertools.takewhile(lambda name: not re.search(r"[*?\[{]", name), glob.strip("/").split("/"))
        for glob in ctx.grant.paths
    )
    return [f":(literal){'/'.join(names) or '.'}" for names in fixed]


def _exclusions(
    ctx: BuiltInContext, repository: "ShadowRepository", words: list[str], paths: list[str]
) -> list[str]:
    """Return pathspecs that exclude every forbidden file from the command's output.

    Git lists the files that it would show, and each is checked against the policy. Excluding files can bring
    other commits into a log, so this repeats until the list is clean.
    """
    exclusions: list[str] = []
    for _ in range(MAX_EXCLUSION_ROUNDS):
        names = _files_shown(repository, words, [*paths, *exclusions])
        if not (forbidden := {part for name in names if (part := _forbidden_part(ctx, name))}):
            return exclusions
        exclusions += [f":(exclude,literal){part}" for part in sorted(forbidden)]
    raise ToolError("Too many of these files are out of bounds. Name the paths that you want, after `--`.")


def _files_shown(repository: "ShadowRepository", words: list[str], paths: list[str]) -> list[str]:
    """List the files that a command would show, with both names of a renamed one."""
    if words[0] == "status":
        listing = repository.run(*words, "--porcelain", "-z", "-uall", "--no-renames", "--", *paths)
        return [entry[3:].removeprefix(repository.prefix).rstrip("/") for entry in listing.split("\0")[:-1]]
    no_message = [] if words[0] == "diff" else ["--format=", "--no-notes"]
    fields = iter(repository.run(*words, "--name-status", "-z", *no_message, "--", *paths).split("\0")[:-1])
    return [name for status in fields for name in itertools.islice(fields, 2 if status[0] in "RC" else 1)]
