"""Finding the scorecard that a run is compared with: a file, or `GITREF:path` at the merge base."""

import os
import subprocess
from pathlib import Path

from fleet.evals.scorecard.file import MAX_BYTES, parse_scorecard
from fleet.evals.scorecard.results import Scorecard
from fleet.types.errors import FleetError


def read_baseline(old: str) -> Scorecard:
    """Read the scorecard at a path, or at `GITREF:path`. An existing file of that name wins."""
    ref, _, path = old.partition(":")
    in_git = ref and path and not os.path.lexists(old)
    return parse_scorecard(old, _at_merge_base(ref, path) if in_git else _from_file(old))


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
    for place in (path, f"./{path}"):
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
