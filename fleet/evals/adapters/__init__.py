"""Adapters score an agent with another eval tool: they run its command and read its report as a row."""

import asyncio
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from fleet.config.adapter import read_adapter
from fleet.evals.adapters.command import AdapterOutput, run_tool
from fleet.evals.adapters.eve import read_eve
from fleet.evals.adapters.junit import read_junit
from fleet.evals.adapters.promptfoo import read_promptfoo
from fleet.evals.adapters.report import UnreadableReport
from fleet.evals.scorecard.results import CaseResult, ScorecardRow
from fleet.parsing.fingerprint import folder_hashes
from fleet.parsing.source import SourceFile
from fleet.prompts import excerpt
from fleet.store.secrets import Secrets
from fleet.types.home import HomeConfig

LONGEST_TEXT = 2000

_READERS = {"eve": read_eve, "junit": read_junit, "promptfoo": read_promptfoo}


async def score_adapter(name: str, folder: Path, home: HomeConfig) -> ScorecardRow:
    """Run the folder's adapter and return its row. A broken tool or `adapter.yaml` gives a red row."""
    source = SourceFile(folder, home.path, folder, [])
    secrets = Secrets.of(home)
    if (adapter := read_adapter(source)) is None:
        problems = "\n".join(map(str, source.errors)) or f"{source.label} has no evals/adapter.yaml"
        return ScorecardRow(name, error=secrets.redact(problems))
    files = await asyncio.to_thread(folder_hashes, folder)
    if adapter.output:
        files.pop(os.path.relpath(folder / adapter.output, folder), None)
    output = await run_tool(adapter, folder)
    return replace(await asyncio.to_thread(row_from, name, adapter.format, output, secrets), files=files)


def row_from(name: str, format: str, output: AdapterOutput, secrets: Secrets) -> ScorecardRow:
    """Build a scorecard row from a command's output, with secrets redacted."""

    def clean(text: str) -> str:
        # Redact before shortening, since a key that is cut in two can no longer be found.
        return excerpt(secrets.redact(text).strip(), LONGEST_TEXT).encode(errors="replace").decode()

    def red(cause: str, cases: tuple[CaseResult, ...] = ()) -> ScorecardRow:
        log = f"\n(log: {clean(output.log)})" if output.log.strip() else ""
        return ScorecardRow(name, cases, clean(cause) + log, output.exit_code or None)

    if output.problem:
        return red(output.problem)
    try:
        cases = tuple(_cleaned(_READERS[format](output.report), clean))
    except UnreadableReport as error:
        return red(str(error))
    if not cases:
        return red("the report holds no tests")
    if output.exit_code and not any(case.red for case in cases):
        return red(f"exited {output.exit_code}, though no case failed", cases)
    return ScorecardRow(name, cases, exit_code=output.exit_code)


def _cleaned(cases: Iterable[CaseResult], clean: Callable[[str], str]) -> Iterator[CaseResult]:
    """Yield the cases redacted, and with unique names.

    A repeated name is numbered in the report's order, skipping any name that the tool itself used.
    """
    named = [(" ".join(clean(case.name).split()) or "unnamed", case) for case in cases]
    taken = {name for name, _ in named}
    numbers: Counter[str] = Counter()
    for name, case in named:
        numbers[name] += 1
        while numbers[name] > 1 and f"{name} #{numbers[name]}" in taken:
            numbers[name] += 1
        yield replace(
            case,
            name=name if numbers[name] == 1 else f"{name} #{numbers[name]}",
            detail=case.detail and clean(case.detail),
            output=case.output and clean(case.output),
        )
