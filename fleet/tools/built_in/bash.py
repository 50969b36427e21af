"""The `bash` tool, which runs a command in the sandbox."""

import re

from fleet.parsing.hosts import NETWORK
from fleet.tools.built_in.definition import PATHS, BuiltInTool
from fleet.tools.built_in.skills import folder_variable
from fleet.tools.context import BuiltInContext, ToolRefused
from fleet.types.errors import ToolError

_RUNS_GIT = re.compile(r"(?<![\w./-])git\s")
_NOT_THE_HISTORY = (
    "[This is not the project's real history. Git here has one commit, of the files as you were given them, "
    "so it shows no earlier commit and none of the user's uncommitted changes. {}]"
)


@BuiltInTool(
    effect="write",
    settings={
        **PATHS,
        "network": NETWORK.about("The hosts that commands reach, or true for all. Default: false."),
    },
    runs_commands=True,
    exposes_private_data=True,
)
async def bash(ctx: BuiltInContext, command: str) -> str:
    """Run a shell command in a sandbox, and get its exit code and output.

    Each call starts afresh in the workspace: `cd` and variables do not carry over, and there is no input.
    Git here does not have the real history.
    """
    from fleet.workspace.sandbox.backends import NoSandbox

    if not command.strip() or "\0" in command:
        raise ToolRefused("The command is empty, or holds a NUL character.")
    skills = {folder_variable(skill): skill.folder.resolve() for skill in ctx.agent.skills}
    try:
        ran = await ctx.sandbox.run(
            command,
            timeout=ctx.grant.timeout,
            network=ctx.grant.network,
            env={name: str(folder) for name, folder in skills.items()},
            read=list(skills.values()),
        )
    except NoSandbox as error:
        raise ToolRefused(str(error)) from error
    ctx.commands.append(ran)
    if ran.timed_out:
        raise ToolError(f"The command timed out after {ctx.grant.timeout:g} s.\n{ran.output}".rstrip())
    result = f"exit code {ran.exit_code}\n{ran.output}".rstrip()
    if ctx.for_model and _RUNS_GIT.search(command) and ctx.sandbox.context.bounds.repository:
        advice = (
            "Use the `git` tool." if "git" in ctx.agent.grants else "You lack the `git` tool, which does."
        )
        result += "\n" + _NOT_THE_HISTORY.format(advice)
    return result
