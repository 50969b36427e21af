"""Baselines: finding one, as a file or as `GITREF:path` at the merge base, and updating part of one."""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

from fleet.evals.scorecard.file import MAX_BYTES, parse_scorecard
from fleet.evals.scorecard.results import Scorecard, ScorecardRow
from fleet.types.errors import FleetError

BASELINE = "evals/baseline.json"


def read_baseline(old: str) -> Scorecard:
    """Read the scorecard at a path, or at `GITREF:path`. An existing file of that name wins."""
    ref, _, path = old.partition(":")
    in_git = ref and path and not os.path.lexists(old)
    return parse_scorecard(old, _at_merge_base(ref, path) if in_git else _from_file(old))


def in_hidden_home(path: Path, home: Path) -> Path:
    """Return the home's own file for `evals/...`, if this folder has no `evals/` and its home is `.fleet/`.

    So `evals/baseline.json` names the baseline wherever `fleet init` put the home.
    """
    if path.parts[:1] == ("evals",) and home == Path(".fleet").resolve() and not os.path.lexists("evals"):
        return ".fleet" / path
    return path


def baseline_at(out: Path) -> Scorecard | None:
    """Return the scorecard in a file that a filtered run is to write, if its other rows must be kept.

    They must unless the file is itself the result of a filtered run. A file with `baseline` in its name is
    always kept, and is an error if it cannot be read.
    """
    if not out.is_file() or not (content := _from_file(str(out))).strip():
        return None
    if "baseline" in out.name.lower():
        return parse_scorecard(str(out), content)
    try:
        card = parse_scorecard(str(out), content)
    except FleetError:
        return None
    return None if json.loads(content).get("filtered") else card


def merged(baseline: Scorecard, card: Scorecard, *, by_case: bool) -> Scorecard:
    """Return the baseline with the results of a filtered run in place of its own."""
    rows = {row.agent: row for row in baseline.rows}
    for row in card.rows:
        rows[row.agent] = _merged_row(rows[row.agent], row) if by_case and row.agent in rows else row
    return replace(card, rows=tuple(rows.values()))


def _merged_row(old: ScorecardRow, new: ScorecardRow) -> ScorecardRow:
    ran = {case.name: case for case in new.cases}
    if all(case.name in ran for case in old.cases):
        return new
    # The row keeps the files, policy and usage with which the cases that did not run were measured.
    cases = [ran.pop(case.name, case) for case in old.cases]
    return replace(old, cases=(*cases, *ran.values()), error=new.error)


def _from_file(path: str) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise FleetError(
            f"{path}: cannot read the baseline ({error.strerror}). Make one with: scorecard --out {path}"
        ) from error


def _at_merge_base(ref: str, path: str) -> bytes:
    shallow = _git("rev-parse", "--is-shallow-repository")
    if shallow.returncode:
        cause = shallow.stderr.decode(errors="replace").strip()
        raise FleetError(f"{ref}:{path}: there is no such file, and git cannot look it up here: {cause}")
    found = _git("merge-base", "--end-of-options", ref, "HEAD")
    if found.returncode:
        raise FleetError(f"{ref}:{path}: {_what_to_fetch(ref, shallow.stdout.strip() == b'true')}")
    base = found.stdout.decode().strip()
    # Git resolves a path from the repository's root, but the home may be in a subfolder.
    hidden = [f"./.fleet/{path}"] if path.startswith("evals/") and not os.path.lexists("evals") else []
    for place in (path, f"./{path}", *hidden):
        if (shown := _git("cat-file", "blob", f"{base}:{place}")).returncode == 0:
            return shown.stdout
    raise FleetError(
        f"{ref}:{path}: there is no such file at {base[:12]}, the merge base of {ref} and HEAD. "
        f"Commit a baseline to {ref}, then merge or rebase."
    )


def _what_to_fetch(ref: str, shallow: bool) -> str:
    remote, _, branch = ref.partition("/")
    if branch and remote in _git("remote").stdout.decode(errors="replace").split():
        source = f"{remote} +refs/heads/{branch}:refs/remotes/{ref}"
    else:
        source = "--all --tags"
    if shallow:
        return (
            f"this clone is shallow, and does not hold the merge base of {ref} and HEAD. "
            f"Run: git fetch --unshallow {source} (with actions/checkout, set fetch-depth: 0)"
        )
    return f"git finds no merge base of {ref} and HEAD. Check the name, or run: git fetch {source}"


def _git(*words: str) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["git", *words], stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise FleetError(
            f"--diff GITREF:path needs git ({error.strerror}). Install it, or name a file."
        ) from error
