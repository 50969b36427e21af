"""Running a command in the sandbox."""

from fleet.contracts.errors import ToolError
from fleet.tools.context import CallContext, Refused
from fleet.tools.declaring import tool
from fleet.workspace import NoSandbox


@tool(effect="write")
async def bash(ctx: CallContext, command: str) -> str:
    """Run a shell command in a sandbox, and get its exit code and output.

    Each call starts afresh in the workspace: `cd` and variables do not carry over, and there is no input.
    """
    if not command.strip() or "\0" in command:
        raise Refused("The command is empty, or holds a NUL character.")
    try:
        ran = await ctx.sandbox.run(command, timeout=ctx.grant.timeout, network=ctx.grant.network)
    except NoSandbox as error:
        raise Refused(str(error)) from error
    ctx.commands.append(ran)
    if ran.timed_out:
        raise ToolError(f"The command timed out after {ctx.grant.timeout:g} s.\n{ran.output}".rstrip())
    return f"exit code {ran.exit_code}\n{ran.output}".rstrip()
