"""Seatbelt, the sandbox on macOS. Only its profile is tested: it has not been run on a Mac."""

import os

from fleet.workspace.sandbox.policy import SandboxPolicy

_PROGRAM = "/usr/bin/sandbox-exec"
_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork ipc-posix-sem ipc-posix-shm file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* (subpath "/System/Cryptexes") (subpath "/System/Volumes/Preboot/Cryptexes"))
(allow mach-lookup (global-name "com.apple.bsd.dirhelper") (global-name "com.apple.PowerManagement.control"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
; Java and V8 ask about the processor through calls that count as writes.
(allow sysctl-write (sysctl-name "kern.grade_cputype") (sysctl-name "kern.tcsm_enable"))
; The extension is held only for terminals that the command made, so the user's own stay closed.
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx")
  (require-all (regex #"^/dev/ttys") (extension "com.apple.sandbox.pty")))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))"""
_NETWORK = """\
(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup (global-name "com.apple.trustd.agent"))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd"))"""
_ACCESS = {
    "read": "(allow file-read* {0}) (deny file-write* {0})",
    "write": "(allow file-read* file-write* {0})",
    "hide": "(deny file-read-data file-write* {0})",
}


def problem() -> str | None:
    return None if os.path.exists(_PROGRAM) else "only on macOS"


def wrap(policy: SandboxPolicy, network: bool) -> list[str]:
    """Return the arguments for `sandbox-exec`. Paths are parameters, so none can be read as profile text."""
    profile, words = [_BASE, *([_NETWORK] if network else [])], [_PROGRAM]
    for number, rule in enumerate(policy.rules):
        profile.append(_ACCESS[rule.access].format(f'(subpath (param "P{number}"))'))
        words += ["-D", f"P{number}={os.path.realpath(rule.path)}"]
    return [*words, "-p", "\n".join(profile)]
