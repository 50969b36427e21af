"""Landlock, the fallback sandbox on Linux, which needs nothing installed.

Its rules can only allow. So to hide a path, everything around that path is allowed instead.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from fleet.workspace.sandbox.policy import SandboxPolicy, under

# A rule cannot name "each process's own folder", so all of /proc is readable. Landlock itself keeps a command
# from the environment, memory and open files of any process outside its sandbox.
_READABLE = ("/proc", "/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm/transparent_hugepage")
# Not /dev/pts, which holds the user's own terminals.
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/shm")
# Older versions let a command truncate any file.
_OLDEST = 3


def problem() -> str | None:
    if sys.platform != "linux":
        return "only on Linux"
    from fleet.workspace.sandbox import lockdown

    if os.uname().machine not in lockdown.MACHINES:
        return "only on x86-64 and ARM64"
    return None if lockdown.version() >= _OLDEST else "needs Linux 6.2 or later, with Landlock enabled"


def wrap(policy: SandboxPolicy, network: bool) -> list[str]:
    grants = [f"read:{path}" for path in _READABLE] + [f"share:{path}" for path in _DEVICES]
    for number, rule in enumerate(policy.rules):
        if rule.access != "hide":
            hidden = [later.path for later in policy.rules[number:] if later.access == "hide"]
            grants += _grants_around(rule.path, rule.access, hidden)
    script = str(Path(__file__).with_name("lockdown.py"))
    return [sys.executable, "-I", "-S", script, "online" if network else "offline", *grants, "--"]


def _grants_around(path: Path, access: str, hidden: list[Path]) -> Iterator[str]:
    """Yield the grants that give access to all under `path` except the hidden places."""
    if under(path, hidden):
        return
    inside = [place for place in hidden if place.is_relative_to(path)]
    if not inside:
        yield f"{access}:{path}"
    elif os.access(path, os.R_OK):
        yield f"list:{path}"
        for entry in path.iterdir():
            if not entry.is_symlink():
                yield from _grants_around(entry, access, inside)
