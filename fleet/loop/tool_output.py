"""Making a tool's output fit to journal and to show a model: no keys, and not too long."""

from dataclasses import replace
from pathlib import Path

from fleet.loop.scope import Scope
from fleet.prompts import excerpt
from fleet.store.disk import write_atomically
from fleet.store.records import ToolOutcome

MAX_OUTPUT_CHARACTERS = 20_000


def full_output_path(run_folder: Path, key: str) -> Path:
    return run_folder / "outputs" / f"{key}.txt"


def redact_and_truncate(tool: str, outcome: ToolOutcome, scope: Scope) -> ToolOutcome:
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
