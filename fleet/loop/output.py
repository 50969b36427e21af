"""Making a tool's output fit to journal and to show a model: no keys, and not too long."""

from dataclasses import replace
from pathlib import Path

from fleet.loop.scope import Scope
from fleet.prompts import excerpt
from fleet.store.disk import write_atomically
from fleet.tools import Outcome

LONGEST_OUTPUT = 20_000


def whole_output(run_folder: Path, key: str) -> Path:
    return run_folder / "outputs" / f"{key}.txt"


def presentable(tool: str, outcome: Outcome, scope: Scope) -> Outcome:
    outcome = scope.run.secrets.redact_json(outcome)
    content, evidence = outcome.content, outcome.evidence
    if not evidence.commands and len(content) <= LONGEST_OUTPUT:
        return outcome
    commands = tuple(replace(each, output=excerpt(each.output, LONGEST_OUTPUT)) for each in evidence.commands)
    evidence = replace(evidence, commands=commands)
    if len(content) > LONGEST_OUTPUT:
        write_atomically(whole_output(scope.run.folder, scope.step.key), content.encode(errors="replace"))
        content = excerpt(content, LONGEST_OUTPUT)
        evidence = replace(evidence, excerpted=(tool,))
    return replace(outcome, content=content, evidence=evidence)
