"""Bubblewrap, the preferred sandbox on Linux. A command gets its own files, processes and network."""

import functools
import os
import re
import shutil
import subprocess

from fleet.workspace.sandbox.policy import SandboxPolicy

_ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
_PROC_AND_DEV = ("--proc", "/proc", "--dev", "/dev")


def problem() -> str | None:
    program = shutil.which("bwrap")
    return _probe(program) if program else "not installed"


def remedy() -> str:
    """Return advice on how to fix what `problem` reports."""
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


def wrap(policy: SandboxPolicy, network: bool) -> list[str]:
    argv = [shutil.which("bwrap") or "bwrap", *_ISOLATION, *_PROC_AND_DEV, "--tmpfs", "/tmp"]
    argv += ["--share-net"] if network else []
    emptied: list[str] = []
    for rule in policy.rules:
        path, at = str(rule.path), str(rule.at or rule.path)
        emptied = [folder for folder in emptied if folder != at]
        if rule.access != "hide":
            argv += ["--bind" if rule.access == "write" else "--ro-bind", path, at]
        elif rule.path.is_dir():
            argv += ["--tmpfs", at]
            emptied.append(at)
        else:
            argv += ["--ro-bind", os.devnull, at]
    # Last, because later rules may need to make folders inside these.
    for folder in (*emptied, "/"):
        argv += ["--remount-ro", folder]
    return [*argv, "--chdir", str(policy.folder), "--"]


@functools.cache
def _probe(program: str) -> str | None:
    """Return why bwrap does not start, or None. In a container it is often installed but unusable."""
    probe = [program, *_ISOLATION, "--ro-bind", "/", "/", *_PROC_AND_DEV, "/bin/sh", "-c", ":"]
    try:
        done = subprocess.run(probe, env={}, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except OSError as error:
        return str(error)
    return (done.stderr.strip() or "it does not start") if done.returncode else None
