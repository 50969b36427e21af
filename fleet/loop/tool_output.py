"""Preparing a tool's output for the journal and the model, by redacting secrets and limiting its size."""

from dataclasses import replace
from pathlib import Path

from fleet.loop.scope import Scope
from fleet.prompts import excerpt
from fleet.store.disk import write_atomically
from fleet.store.records import ToolOutcome

MAX_OUTPUT_CHARACTERS = 20_000


def full_output_path(run_folder: Path, key: str) -> Path:
    """Return the file that keeps the whole of an output that was truncated."""
    return run_folder / "outputs" / f"{key}.txt"


def redact_and_truncate(tool: str, outcome: ToolOutcome, scope: Scope) -> ToolOutcome:
    """Return an outcome with secrets redacted and long output truncated. The whole is saved to a file."""
    outcome = scope.run.secrets.redact_json(outcome)
    content, evidence = outcome.content, outcome.evidence
    if not evidence.commands and len(content) <= MAX_OUTPUT_CHARACTERS:
        return outcome
    commands = tuple(
        replace(each, output=excerpt(each.output, MAX_OUTPUT_CHARACTERS)) for each in evidence.commands
    )
    evidence = replace(evidence, commands=commands)
    if len(content) > MAX_OUTPUT_CHARACTERS:
        write_atomically(full_output_path(scope.run.folder, scope.step.key), content.encode(errors="replace"))
        content = excerpt(content, MAX_OUTPUT_CHARACTERS)
        evidence = replace(evidence, excerpted=(tool,))
    return replace(outcome, content=content, evidence=evidence)
