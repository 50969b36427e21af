"""What a command may touch, in terms that every sandbox can enforce."""

import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

_LINUX = "/usr /bin /sbin /lib /lib32 /lib64 /etc /opt /nix/store /run/current-system /run/systemd/resolve"
_MACOS = "/System/Library /Library /private/etc /private/var/db/timezone /private/var/select"
_SECRETS = "shadow shadow- gshadow gshadow- environment ssh ssl/private pki/tls/private sudoers sudoers.d"

SYSTEM = tuple(map(Path, f"{_LINUX} {_MACOS}".split()))
SYSTEM_SECRETS = tuple(Path("/etc", name) for name in _SECRETS.split())
# The interpreter that runs `bridge.py`, and so must be readable in a sandbox that is granted hosts.
BRIDGE_PYTHON = Path(os.path.realpath(sys.executable))


@dataclass(frozen=True, slots=True)
class PathRule:
    """The access that a command has to one path. `at` is where it sees the path, if that is elsewhere."""

    access: Literal["read", "write", "hide"]
    path: Path
    at: Path | None = None


@dataclass(frozen=True, slots=True)
class SandboxPolicy:
    """The paths, working folder and variables of one command.

    A later rule overrides an earlier one, and a path that no rule names is out of reach. `links` and
    `copies` of files are made in the command's temporary HOME, by their names there.
    """

    rules: tuple[PathRule, ...]
    folder: Path
    env: Mapping[str, str]
    links: Mapping[str, Path] = field(default_factory=dict)
    copies: Mapping[str, Path] = field(default_factory=dict)


def under(place: Path, folders: Iterable[Path]) -> bool:
    return any(place.is_relative_to(folder) for folder in folders)
