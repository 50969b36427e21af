"""Scoring a folder with another tool: run its command, and read its report as a row."""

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
    """Whatever the tool or its file does, the result is a row."""
    source = SourceFile(folder, home.path, folder, [])
    secrets = Secrets.of(home)
    if (adapter := read_adapter(source)) is None:
        problems = "\n".join(map(str, source.errors)) or f"{source.label} has no evals/adapter.yaml"
        return ScorecardRow(name, error=secrets.redact(problems))
    files = await asyncio.to_thread(folder_hashes, folder)
    if adapter.output:
        files.pop(os.path.relpath(folder / adapter.output, folder), None)
    ran = await run_tool(adapter, folder)
    return replace(await asyncio.to_thread(row_from, name, adapter.format, ran, secrets), files=files)


def row_from(name: str, format: str, ran: AdapterOutput, secrets: Secrets) -> ScorecardRow:
    def shown(text: str) -> str:
        # In this order, since a key that is cut in two can no longer be found.
        return excerpt(secrets.redact(text).strip(), LONGEST_TEXT).encode(errors="replace").decode()

    def red(cause: str, cases: tuple[CaseResult, ...] = ()) -> ScorecardRow:
        log = f"\n(log: {shown(ran.log)})" if ran.log.strip() else ""
        return ScorecardRow(name, cases, shown(cause) + log, ran.exit_code or None)

    if ran.problem:
        return red(ran.problem)
    try:
        cases = tuple(_presented(_READERS[format](ran.report), shown))
    except UnreadableReport as error:
        return red(str(error))
    if not cases:
        return red("the report holds no tests")
    if ran.exit_code and not any(case.red for case in cases):
        return red(f"exited {ran.exit_code}, though no case failed", cases)
    return ScorecardRow(name, cases, exit_code=ran.exit_code)


def _presented(cases: Iterable[CaseResult], shown: Callable[[str], str]) -> Iterator[CaseResult]:
    """A repeated name is numbered in the report's order, and never takes a name that the tool gave."""
    named = [(" ".join(shown(case.name).split()) or "unnamed", case) for case in cases]
    taken = {name for name, _ in named}
    numbers: Counter[str] = Counter()
    for name, case in named:
        numbers[name] += 1
        while numbers[name] > 1 and f"{name} #{numbers[name]}" in taken:
            numbers[name] += 1
        yield replace(
            case,
            name=name if numbers[name] == 1 else f"{name} #{numbers[name]}",
            detail=case.detail and shown(case.detail),
            output=case.output and shown(case.output),
        )
