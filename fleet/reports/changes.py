"""A run's diff, and the results of undo, apply and accept, as text for a terminal."""

import json
import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fleet.reports.text import count, one_line, printable
from fleet.runtime.change_result import ChangeResult, ExternalAction
from fleet.workspace.diff import git_quoted

if TYPE_CHECKING:
    from fleet.runtime.run_diff import RunDiff

MOST_LISTED = 50
_HUNK_LINES = {"+": "added", "-": "removed", "@": "hunk"}


def diff_lines(diff: str) -> Iterator[tuple[str, str]]:
    """Yield each line of a diff with its kind. Inside a hunk, `---` is a removal and not a file name."""
    in_hunk = False
    for line in diff.removesuffix("\n").split("\n"):
        in_hunk = line.startswith("@@") or (in_hunk and not line.startswith("diff --git"))
        yield _HUNK_LINES.get(line[:1], "kept") if in_hunk else "file", line


def readable_diff_lines(diff: str) -> Iterator[tuple[str, str]]:
    """As `diff_lines`, with control characters as text, and one line in place of a binary file's data."""
    in_binary = False
    for kind, line in diff_lines(diff):
        in_binary = in_binary and not line.startswith("diff --git")
        if kind == "file" and line == "GIT binary patch":
            in_binary = True
            yield "kept", "Binary file, not shown."
        elif not in_binary:
            yield kind, printable(line)


def diff_notes(diff: "RunDiff") -> Iterator[str]:
    """Yield what a reader must know about a diff: whose it is, and whether it is in the workspace."""
    subject = f"Part {diff.part} of run {diff.run_id}" if diff.part else f"Run {diff.run_id}"
    files = count(len({change.path for change in diff.changes}), "file")
    if not diff.changes:
        yield f"{subject} landed no changes."
    elif diff.state is None:
        yield f"{subject} did not pass. Its changes to {files} were not applied."
    elif diff.state == "applied":
        yield f"{subject} changed {files}."
    elif diff.state == "branch":
        yield f"{subject} changed {files} on its branch, and none in the working tree."
    else:
        state = "were undone" if diff.state == "undone" else "are not all in the workspace"
        yield f"{subject} changed {files}, but the changes {state}. To land them: fleet apply {diff.run_id}"
    if diff.by_person:
        yield f"Accepted by a person, not passed: part {', '.join(diff.by_person)}."
    if diff.parked:
        yield (
            f"Parked, and left out: part {one_line(', '.join(diff.parked), 200)}. "
            f"To see one: fleet diff {diff.run_id} --part ID"
        )


def change_text(result: ChangeResult) -> str:
    """Describe what a command did, and what a person may want to do next."""
    lines = [_headline(result)]
    lines += _listed([git_quoted(path) for path in result.files])
    if result.conflict:
        lines += [f"  {line}" for line in result.conflict.splitlines()]
    if result.status == "done" and not result.files:
        lines.append("No file had to change.")
    if result.not_undone:
        lines.append("The run also acted outside the workspace, which Fleet cannot undo:")
        lines += _listed([_action_line(each) for each in result.not_undone])
    if result.parked_again:
        lines.append(f"Back on the parked list: {', '.join(result.parked_again)}")
    lines += [
        f"Item {item} did not pass, so it was left out. To land it again: fleet parked accept {item}"
        for item in result.not_reapplied
    ]
    if result.unblocked:
        blocked = count(len(result.unblocked), "item")
        lines.append(f"It blocked {blocked}. To go on: fleet parked retry {' '.join(result.unblocked)}")
    if result.status == "conflict":
        part = ["--part", result.part] if result.part else []
        lines.append(f"To see the changes: {shlex.join(['fleet', 'diff', result.run_id, *part])}")
        if result.action == "undo":
            lines.append(
                "Put those lines back and undo again, or take back all that still fits: "
                f"fleet diff {result.run_id} | git apply --reverse --reject"
            )
    elif result.commit:
        lines.append(f"It is commit {result.commit[:12]} on the branch {result.branch}.")
    elif result.status == "done" and result.action != "undo" and not result.branch:
        lines.append(f"To take back all of the run's changes: fleet undo {result.run_id}")
    elif result.changes == "undone":
        lines.append(f"To put the changes back: fleet apply {result.run_id}")
    return "\n".join(lines)


def _headline(result: ChangeResult) -> str:
    run = f'run {result.run_id} ("{one_line(result.goal, 60)}")'
    subject = f"item {result.item} of {run}" if result.item else run
    if result.status == "conflict":
        return f"Cannot {result.action} {subject}. Nothing was changed."
    if result.status == "done":
        return {
            "undo": f"Undid {subject}.",
            "apply": f"Applied {subject}.",
            "accept": f"Landed {subject}. It is recorded as accepted by a person, not as passed.",
        }[result.action]
    if result.action == "accept":
        return f"Nothing to do: {subject} was accepted before."
    why = {
        None: "has landed no changes",
        "applied": "is already in the workspace",
        "undone": "is already undone",
        "not_applied": "never changed the workspace",
        "branch": "made no commit",
    }[result.changes]
    return f"Nothing to {result.action}: {subject} {why}."


def _action_line(action: ExternalAction) -> str:
    if action.tool is None:
        return f"part {action.part}: a request to a remote agent"
    arguments = one_line(json.dumps(action.arguments, ensure_ascii=False), 200)
    unsure = " (it failed or was cut short, but may have taken effect)" if action.failed else ""
    return f"part {action.part}: {action.tool} {arguments}{unsure}"


def _listed(entries: list[str]) -> list[str]:
    more = [f"and {len(entries) - MOST_LISTED:,} more"] if len(entries) > MOST_LISTED else []
    return [f"  {entry}" for entry in (*entries[:MOST_LISTED], *more)]
