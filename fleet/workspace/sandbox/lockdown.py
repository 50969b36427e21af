"""A script that restricts itself for good, through Landlock and seccomp, and then executes the command.

Usage: lockdown.py online|offline ACCESS:PATH... -- COMMAND...
"""

import ctypes
import errno
import os
import signal
import struct
import sys

# Each machine's audit number, and its number for socket().
MACHINES = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}
_IO_URING_SETUP, _CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 425, 444, 445, 446
_SET_SECCOMP, _SET_NO_NEW_PRIVS = 22, 38
_AF_UNIX, _AF_INET, _AF_INET6 = 1, 2, 10

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_RESOLVE_UNIX, _RESOLVE_UNIX_SINCE = 1 << 16, 9
_EVERYTHING = (1 << 15) - 1 | _RESOLVE_UNIX
_ON_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_RIGHTS = {
    "list": _READ_DIR,
    "read": _EXECUTE | _READ_FILE | _READ_DIR,
    "write": _EVERYTHING,
    # For a place that other programs write too, and so may hold their sockets.
    "share": _EVERYTHING & ~_RESOLVE_UNIX,
}
_SIGNALS_AND_ABSTRACT_SOCKETS, _SCOPED_SINCE = 3, 6


def version() -> int:
    try:
        return _call("syscall", _CREATE_RULESET, 0, 0, 1)
    except OSError:
        return 0


def _call(function: str, *arguments: int | bytes) -> int:
    words = [ctypes.c_long(one) if isinstance(one, int) else one for one in arguments]
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _limit_files(grants: list[str]) -> None:
    scope = _SIGNALS_AND_ABSTRACT_SOCKETS if version() >= _SCOPED_SINCE else 0
    known = _EVERYTHING if version() >= _RESOLVE_UNIX_SINCE else _EVERYTHING & ~_RESOLVE_UNIX
    handled = struct.pack("QQQ", known, 0, scope)
    ruleset = _call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    for grant in grants:
        access, _, path = grant.partition(":")
        if os.path.exists(path):
            place = os.open(path, os.O_PATH)
            rights = _RIGHTS[access] & (known if os.path.isdir(path) else _ON_FILES)
            _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, place), 0)
            os.close(place)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)


def _limit_sockets(online: bool) -> None:
    """Filter sockets with seccomp. Landlock alone allows UDP, and its older versions any Unix socket."""
    machine, socket_call = MACHINES[os.uname().machine]
    load, if_equal, if_at_least, answer = 0x20, 0x15, 0x35, 0x06
    allow, refuse = 0x7FFF0000, 0x00050000 | errno.EACCES
    # Each row: the operation, the rows to skip if true and if false, and the operand.
    program = [
        (load, 0, 0, 4),  # the calling convention
        (if_equal, 0, 8, machine),
        (load, 0, 0, 0),  # the call's number
        (if_at_least, 6, 0, 0x40000000),  # the x32 numbers
        (if_equal, 5, 0, _IO_URING_SETUP),  # which can open sockets too
        (if_equal, 0, 7, socket_call),
        (load, 0, 0, 16),  # the socket's family
        (if_equal, 3, 0, _AF_INET),
        (if_equal, 2, 0, _AF_INET6),
        (if_equal, 2, 0, _AF_UNIX),
        (answer, 0, 0, refuse),
        (answer, 0, 0, allow if online else refuse),
        (answer, 0, 0, allow if version() >= _RESOLVE_UNIX_SINCE else refuse),
        (answer, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in program))
    _call("prctl", _SET_SECCOMP, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)


def _drop_capabilities() -> None:
    _call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))


if __name__ == "__main__":
    split = sys.argv.index("--")
    _call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _limit_files(sys.argv[2:split])
    _limit_sockets(sys.argv[1] == "online")
    _drop_capabilities()
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(sys.argv[split + 1], sys.argv[split + 1 :])
