"""Writing a private copy's own git repository, whose one commit is the copy's base.

Commands never see the user's history: it holds the agents' folders, and any key that was ever committed.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

from fleet.workspace.blobs import BlobStore
from fleet.workspace.diff import GIT_MODES, git_quoted
from fleet.workspace.ignores import CACHES
from fleet.workspace.tree import Snapshot

_CONFIG = """\
[core]
repositoryformatversion = 0
bare = false
compression = 0
[fastimport]
unpackLimit = 0
[gc]
auto = 0
[user]
name = Fleet
email = fleet@localhost
"""
_COMMIT = b"commit refs/heads/main\ncommitter Fleet <fleet@localhost> now\ndata <<.\nThe workspace\n.\n"


def write_repository(folder: Path, base: Snapshot, blobs: BlobStore) -> None:
    """Write a git directory at `folder`, with one commit that holds `base`."""
    for name in ("objects", "refs", "hooks", "info"):
        (folder / name).mkdir(parents=True)
    borrowed = ("/" + re.sub(r"[\\*?[]", r"\\\g<0>", path) for path in base.borrowed)
    (folder / "HEAD").write_text("ref: refs/heads/main\n")
    (folder / "config").write_text(_CONFIG)
    (folder / "info/exclude").write_bytes(os.fsencode("\n".join([*CACHES, *borrowed, ""])))
    # The commit holds the files as they are on disk, so git must not convert them.
    (folder / "info/attributes").write_text("* -text -eol -filter -ident -working-tree-encoding\n")
    git = shutil.which("git") or "git"
    # Unpadded, glibc hands zlib's buffers back to the kernel after every file, which is slow.
    env = {"GIT_DIR": str(folder), "GIT_CONFIG_NOSYSTEM": "1", "MALLOC_TOP_PAD_": str(2**24)}
    importing = [git, "fast-import", "--quiet", "--depth=0", "--date-format=now"]
    with subprocess.Popen(importing, env=env, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdin
        process.stdin.write(_COMMIT)
        contents = blobs.each([state.blob for state in base.files.values()])
        for (path, state), content in zip(base.files.items(), contents, strict=True):
            header = f"M {GIT_MODES[state.mode]} inline {git_quoted(path)}\ndata {len(content)}\n"
            process.stdin.write(header.encode() + content)
    if process.returncode:
        raise OSError("git could not record the copy's files")
    # Git refuses a few odd names. Commands that do not need git must still run.
    subprocess.run([git, "read-tree", "HEAD"], env=env, capture_output=True)
