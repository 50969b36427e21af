"""The tool of release-radar."""

import asyncio
import importlib.util
from collections import defaultdict
from pathlib import Path

from clients import Releases, Unknown, releases

from fleet import ToolContext, ToolError, tool

KINDS = ("Breaking", "Review", "Compatible", "Open range", "Not checked")
MOST_LISTED = 25
AT_ONCE = 4
SECONDS = 220


@tool(effect="read", network=True)
async def check_releases(ctx: ToolContext, path: str = "") -> str:
    """Compare the project's Python and npm dependencies with their latest releases.

    Args:
        path: A folder or one dependency file. Leave it out for the whole project.
    """
    if not importlib.util.find_spec("packaging"):
        raise ToolError("A person must run `pip install packaging` where Fleet is installed.")
    import manifests
    from upgrades import judge

    if not (files := manifests.find(ctx, path)):
        raise ToolError(
            f"There is no pyproject.toml, requirements.txt or package.json in {path or 'the project'}."
        )
    entries = manifests.read(ctx, files)
    dependencies = [each for each in entries if isinstance(each, manifests.Dependency)]
    answers = await _look_up({(each.client, each.name) for each in dependencies}, ctx.workspace)
    found: dict[str, list[str]] = defaultdict(list)
    found["Not checked"] = [
        f"{each.what}: {each.why}" for each in entries if isinstance(each, manifests.Skipped)
    ]
    for each in dependencies:
        try:
            if isinstance(answer := answers[each.client, each.name], Unknown):
                raise answer
            kind, line = judge(each, answer)
        except Unknown as reason:
            kind, line = "Not checked", f"{each.name} in {each.file}: {reason}"
        found[kind].append(line)
    if entries and len(found["Not checked"]) == len(entries):
        raise ToolError(f"No dependency could be checked.\n{_digest(found)}")
    ctx.add_source(", ".join(files), _digest(found))
    return _digest(found)


async def _look_up(
    packages: set[tuple[str, str]], workspace: Path
) -> dict[tuple[str, str], Releases | Unknown]:
    loop = asyncio.get_running_loop()
    deadline, turn = loop.time() + SECONDS, asyncio.Semaphore(AT_ONCE)

    async def ask(client: str, name: str) -> Releases | Unknown:
        async with turn:
            if loop.time() > deadline:
                return Unknown("time ran out; check one folder or file at a time")
            try:
                return await releases(client, name, workspace)
            except Unknown as reason:
                return reason

    ordered = sorted(packages)
    return dict(zip(ordered, await asyncio.gather(*(ask(*each) for each in ordered)), strict=True))


def _digest(found: dict[str, list[str]]) -> str:
    counts = ", ".join(f"{kind.lower()} {len(found[kind])}" for kind in (*KINDS, "Current"))
    lines = [f"Dependencies: {sum(map(len, found.values()))} ({counts})."]
    for kind in KINDS:
        lines += [f"- {kind}: {line}" for line in found[kind][:MOST_LISTED]]
        if len(found[kind]) > MOST_LISTED:
            lines.append(f"- And {len(found[kind]) - MOST_LISTED} more: {kind.lower()}.")
    return "\n".join(lines)
