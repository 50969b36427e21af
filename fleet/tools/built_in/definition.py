"""How a built-in tool is defined: one function, and a decorator that holds every other fact about it.

The policy parser, the editor schemas, the audit, the scorecard and `fleet doctor` all read these
definitions. Loading a home imports them, so a tool imports anything heavy inside its function.

A tool that reads a file takes the `paths` setting, and keeps to it by resolving names with `ctx.path`:

    @BuiltInTool(effect="read", settings=PATHS, reads_files="contents", exposes_private_data=True)
    def count_words(ctx: BuiltInContext, path: str) -> int:
        '''Count the words in a text file.'''
        return len(read_text(ctx.path(path), path).text.split())
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from fleet.parsing.parsers import Parser
from fleet.parsing.references import GLOBS
from fleet.types.agent import Effect, Grant
from fleet.types.home import HomeConfig

# The setting that every file tool takes. `ToolContext.path` and `ToolContext.files` enforce it.
PATHS: Mapping[str, Parser[Any]] = {"paths": GLOBS.about("The files that it may touch.")}


def _undecorated() -> None:
    raise TypeError("put @BuiltInTool(...) above a function")


@dataclass(frozen=True, slots=True, kw_only=True)
class BuiltInTool:
    """A built-in tool, made by putting `@BuiltInTool(...)` above a function.

    The function's name, docstring and type hints are what a model is told of the tool.
    """

    effect: Effect
    # Whether calling it can show the agent private data. The audit warns if that data can also be sent out.
    exposes_private_data: bool
    # What a policy may set besides `mode` and `timeout`, by field of `Grant`. List only what is enforced.
    settings: Mapping[str, Parser[Any]] = field(default_factory=dict)
    # What it shows of the workspace's files, within `paths`. With either value, the audit lists those paths
    # and the agent's briefing may name the files. A tool that shows none of their text has "names".
    reads_files: Literal["names", "contents"] | None = None
    # Whether it runs commands in the sandbox. A command can read the whole workspace, and is timed there.
    runs_commands: bool = False
    # For a web tool, the hosts that it can contact. Evals record and replay the results of such a tool.
    hosts: Callable[[Grant, HomeConfig], tuple[str, ...]] | None = None
    # Whether the files that it reads bring the `AGENTS.md` of their folders into the prompt.
    loads_conventions: bool = False
    # Whether it parks work. That changes the run, although its effect on the workspace is "read".
    parks_work: bool = False
    # Whether the root and other orchestrators, which only plan and delegate, may hold it.
    for_orchestrators: bool = False
    # Whether an agent's own tool may have its name, and then replaces it.
    replaceable: bool = False
    # What the home lacks for it to work, as messages for `fleet doctor`.
    missing_set_up: Callable[[HomeConfig], Iterable[str]] | None = None
    # Set by decorating.
    function: Callable[..., Any] = _undecorated

    def __call__(self, function: Callable[..., Any]) -> "BuiltInTool":
        return replace(self, function=function)

    @property
    def name(self) -> str:
        return self.function.__name__
