"""Making a tool's output fit to journal and to show a model: no keys, and not too long."""

from dataclasses import replace

from fleet.contracts.work import Source
from fleet.loop.scope import Scope
from fleet.prompts import excerpt
from fleet.store.disk import write_whole
from fleet.tools import Outcome

LONGEST_OUTPUT = 20_000


def presentable(tool: str, outcome: Outcome, scope: Scope) -> Outcome:
    redact, evidence = scope.run.secrets.redact, outcome.evidence
    content = redact(outcome.content)
    evidence = replace(
        evidence,
        commands=tuple(
            replace(each, output=excerpt(redact(each.output), LONGEST_OUTPUT)) for each in evidence.commands
        ),
        sources=tuple(Source(redact(each.name), redact(each.text)) for each in evidence.sources),
    )
    if len(content) > LONGEST_OUTPUT:
        whole = scope.run.folder / "outputs" / f"{scope.step.key}.txt"
        write_whole(whole, content.encode(errors="replace"))
        content = excerpt(content, LONGEST_OUTPUT)
        evidence = replace(evidence, excerpted=(tool,))
    return replace(outcome, content=content, evidence=evidence)
