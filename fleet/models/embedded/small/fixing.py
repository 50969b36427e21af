"""Changing code. The model rewrites a file or a definition whole, since it cannot make exact edits."""

import re
from pathlib import PurePosixPath

from fleet.contracts.messages import Reply, ToolResult, Working
from fleet.contracts.numbered import is_partial, unnumbered
from fleet.models.embedded.client import Client
from fleet.models.embedded.small.finding import likely_files, named_files
from fleet.models.embedded.small.steps import Steps
from fleet.models.embedded.small.words import closest, turns

REWRITTEN_CHARACTERS = 1500
TEST_COMMANDS = {
    ".py": "python3 -m pytest -q --tb=short",
    ".go": "go test ./...",
    ".rs": "cargo test -q",
    **dict.fromkeys((".js", ".mjs", ".ts"), "npm test --silent"),
}

_NOT_CODE = re.compile(r"(^|[/_.])(tests?|spec|conftest)[/_.]|\.(md|rst|txt|toml|json|ya?ml|lock|cfg|ini)$")
_DEFINITION_START = re.compile(r"(?<=\n\n)(?=\S)|(?<=\n\r\n)(?=\S)")
_FAULT = re.compile(r"^E +(?![ +])(.+)|^(.*(?:Error|[Ee]xpected|panicked)\b.*)", re.MULTILINE)
_FENCED = r'root ::= "```" [a-z]* "\n" ([^`] | "`" [^`] | "``" [^`])+ "```"'


async def fix(client: Client, job: Working, steps: Steps) -> Reply:
    if written := steps.results("write_file"):
        return _account(steps, written[-1][0]["path"], written[-1][1])
    path, text = _read(steps, job.task.text)
    command = _test_command(steps, path)
    tests = steps.call("bash", command=command).content if command else ""
    faults = list(dict.fromkeys("".join(found).strip() for found in _FAULT.findall(tests)))[:3]
    old = text
    if len(text) > REWRITTEN_CHARACTERS:
        old = closest(f"{job.task.text} {tests}", _DEFINITION_START.split(text))[0]
    if len(old) > 2 * REWRITTEN_CHARACTERS:
        steps.decline(f"{path} is too long for a small model to change. Name a larger model.")
    chat = turns("rewrite", task=job.task, path=path, code=old.strip(), faults=faults)
    reply = await client.write(chat, 200 + len(old) // 2, grammar=_FENCED)
    if reply.finish != "stop":
        return reply
    new = reply.text.partition("\n")[2].removesuffix("```").strip()
    if "\r\n" in text:
        new = new.replace("\r\n", "\n").replace("\n", "\r\n")
    return steps.send("write_file", [{"path": path, "content": text.replace(old.strip(), new, 1)}])


def _read(steps: Steps, task: str) -> tuple[str, str]:
    if not (read := steps.results("read_file")):
        for find in (named_files, likely_files):
            if paths := [path for path in find(steps, task) if not _NOT_CODE.search(path)]:
                steps.send("read_file", [{"path": paths[0]}])
        steps.decline("The task names no source file that exists, and none holds its words.")
    asked, told = read[-1]
    if told.is_error:
        steps.decline(told.content)
    if is_partial(told.content):
        steps.decline(f"{asked['path']} is too long for a small model to change. Name a larger model.")
    return asked["path"], unnumbered(told.content)


def _test_command(steps: Steps, path: str) -> str | None:
    return TEST_COMMANDS.get(PurePosixPath(path).suffix) if "bash" in steps.granted else None


def _account(steps: Steps, path: str, written: ToolResult) -> Reply:
    """What happened, told by code: the model would claim that the tests pass whatever they did."""
    if written.is_error:
        steps.decline(written.content)
    if not (command := _test_command(steps, path)):
        return Reply(f"I changed {path}. I ran no tests.")
    last_call, tests = steps.made[-1]
    if last_call.name != "bash":
        steps.send("bash", [{"command": command}])
    lines = tests.content.splitlines()
    outcome = "passed" if lines[0] == "exit code 0" else "did not pass"
    # Without its timing, the same work reads the same and so gets the same grade.
    ending = re.sub(r" in [\d.]+s\b", "", lines[-1])
    return Reply(f"I changed {path} and ran the tests, which {outcome} ({ending}).")
