"""Linux's sandbox of choice: a command gets its own files, processes and network."""

import functools
import os
import re
import shutil
import subprocess

from fleet.workspace.sandbox.policy import SandboxPolicy

_APART = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
_FRESH = ("--proc", "/proc", "--dev", "/dev")


def problem() -> str | None:
    program = shutil.which("bwrap")
    return _try(program) if program else "not installed"


def remedy() -> str:
    """What to do about its `problem`."""
    program, error = shutil.which("bwrap"), problem() or ""
    if not program:
        return "On Linux, install bubblewrap (apt install bubblewrap) and allow user namespaces."
    if re.search("uid map|RTM_NEWADDR", error):
        profile = f"profile bwrap {os.path.realpath(program)} flags=(unconfined) {{ userns, }}"
        return (
            "AppArmor keeps user namespaces from it, as on Ubuntu 24.04. To allow them for bwrap alone, run: "
            f"echo 'abi <abi/4.0>, {profile}' | sudo tee /etc/apparmor.d/bwrap && "
            "sudo apparmor_parser -r /etc/apparmor.d/bwrap ; on a throwaway machine, such as a CI runner, "
            "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0` does too."
        )
    return (
        "It needs user namespaces. On a host, set the sysctl user.max_user_namespaces above 0. Docker allows "
        "them with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt "
        "systempaths=unconfined`, which weakens the container itself."
    )


def wrap(cell: SandboxPolicy, network: bool) -> list[str]:
    words = [shutil.which("bwrap") or "bwrap", *_APART, *_FRESH, "--tmpfs", "/tmp"]
    words += ["--share-net"] if network else []
    emptied: list[str] = []
    for rule in cell.rules:
        path, at = str(rule.path), str(rule.at or rule.path)
        emptied = [folder for folder in emptied if folder != at]
        if rule.access != "hide":
            words += ["--bind" if rule.access == "write" else "--ro-bind", path, at]
        elif rule.path.is_dir():
            words += ["--tmpfs", at]
            emptied.append(at)
        else:
            words += ["--ro-bind", os.devnull, at]
    # Last, because later rules may need to make folders inside these.
    for folder in (*emptied, "/"):
        words += ["--remount-ro", folder]
    return [*words, "--chdir", str(cell.folder), "--"]


@functools.cache
def _try(program: str) -> str | None:
    """It is often installed where it cannot work, as in most containers."""
    trial = [program, *_APART, "--ro-bind", "/", "/", *_FRESH, "/bin/sh", "-c", ":"]
    try:
        done = subprocess.run(trial, env={}, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except OSError as error:
        return str(error)
    return (done.stderr.strip() or "it does not start") if done.returncode else None
