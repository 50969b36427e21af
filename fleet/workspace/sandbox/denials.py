"""Recognising the failures that a sandbox causes, so that nobody takes them for faults in the code."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

_MARK = "[sandbox]"
_DENIED = r"(?:Permission denied|EACCES|EPERM|Operation not permitted)"
_USE_BUBBLEWRAP = "It works under bubblewrap, and `fleet doctor` says how to get that."


@dataclass(frozen=True, slots=True)
class Denial:
    """Something that a sandbox refuses. `sign` matches what programs then print, and `note` explains it."""

    sign: str
    note: str


def _near(subject: str) -> str:
    """Return a pattern for a permission error with `subject` on its line or a few lines before or after."""
    gap = r"[^\n]{0,300}(?:\n[^\n]{0,300}){0,4}?"
    return rf"(?:{subject}){gap}{_DENIED}|{_DENIED}{gap}(?:{subject})"


_SOCKET = _near(r"[Ss]ocket|\b(?:listen|connect|bind|dial)\b|urlopen error|new connection|TcpListener")
NO_NETWORK = Denial(
    r"failure in name resolution|EAI_AGAIN|etwork is unreachable|ENETUNREACH|t resolve host|tcp: lookup",
    "Commands have no network here. Install the project's packages before the run.",
)
_TMP = _near(r"""(?<![\w/.-])/(?:private/|var/)?tmp/(?!fleet-)""")

BUBBLEWRAP = (
    NO_NETWORK,
    Denial(
        r"Read-only file system|EROFS",
        "Only the copy of the workspace, $HOME and /tmp can be written. Installed packages are read-only.",
    ),
)
LANDLOCK = (
    NO_NETWORK,
    Denial(
        _SOCKET,
        "Landlock refused a socket. It cannot allow loopback, or Unix sockets before Landlock 9, without "
        f"opening this machine's own services. {_USE_BUBBLEWRAP}",
    ),
    Denial(
        _near(r"openpty|forkpty|posix_openpt|/dev/pt[ms]|pseudo-?terminal") + "|out of pty devices",
        f"Landlock refused a pseudo-terminal. It cannot allow one without opening yours. {_USE_BUBBLEWRAP}",
    ),
    Denial(_TMP, f"Landlock refused a path in /tmp, which others share. Use $TMPDIR. {_USE_BUBBLEWRAP}"),
)
SEATBELT = (
    NO_NETWORK,
    Denial(_SOCKET, "Seatbelt refused a socket, since even loopback would open this machine's services."),
    Denial(_TMP, "Seatbelt refused a path in /tmp, which others share. Use $TMPDIR."),
)


def with_hosts(denials: Iterable[Denial], hosts: Sequence[str]) -> tuple[Denial, ...]:
    """Return a sandbox's denials as they are for a command that was granted these hosts."""
    note = f"The only way out is the proxy in $HTTPS_PROXY, which reaches {', '.join(hosts)}."
    return tuple(replace(each, note=note) if hosts and each is NO_NETWORK else each for each in denials)


def add_refused_hosts(output: str, refused: Sequence[str], hosts: Sequence[str]) -> str:
    """Return a command's output, with a line that names the hosts that its proxy refused, if any."""
    note = f"Refused hosts: {', '.join(refused)}. The policy allows only {', '.join(hosts)}."
    return f"{output}\n{_MARK} {note}" if refused else output


def add_denial_notes(output: str, denials: Iterable[Denial]) -> str:
    """Return a failed command's output, with a line added for each denial that it shows."""
    # Only the lines around a refusal are searched, since the patterns are slow on megabytes.
    words = re.finditer(rf"{_DENIED}|resol|lookup|EAI_|NREACH|nreachable|Read-only|EROFS|out of pty", output)
    excerpts = [output[max(0, word.start() - 600) : word.end() + 600] for word in islice(words, 200)]
    notes = [each.note for each in denials if any(re.search(each.sign, text) for text in excerpts)]
    return output + "".join(f"\n{_MARK} {note}" for note in notes)


def notes_in(output: str) -> list[str]:
    """Return the notes that `add_denial_notes` added."""
    last = output.rsplit("\n", len(LANDLOCK))[1:]
    return [line.removeprefix(f"{_MARK} ") for line in last if line.startswith(_MARK)]
