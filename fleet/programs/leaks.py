"""Finding granted keys in what a program wrote, and undoing those files before anything stores them."""

import contextlib
import os
from collections import Counter
from collections.abc import Mapping

from fleet.parsing.source import encoding_of
from fleet.store.secrets import Secrets
from fleet.workspace import PrivateCopy
from fleet.workspace.tree import read_file, write_file

Stamps = Mapping[str, tuple[int, int]]


def file_stamps(copy: PrivateCopy) -> Stamps:
    """Return a value for each file that changes whenever it is written, and that no program can set."""
    stamps = {}
    for path in copy.files():
        with contextlib.suppress(OSError):
            status = os.lstat(copy.root / path)
            stamps[path] = status.st_ino, status.st_ctime_ns
    return stamps


def undo_leaks(copy: PrivateCopy, before: Stamps, keys: Secrets) -> dict[str, list[str]]:
    """Put back each file that has gained a key, in its name or its content. Return their keys' names."""
    leaks = {}
    for path, stamp in file_stamps(copy).items() if keys else ():
        if stamp == before.get(path):
            continue
        place, state = copy.root / path, copy.base.files.get(path)
        try:
            _, content = read_file(place, os.lstat(place))
        except OSError:  # It is too large or unreadable, which ends the attempt anyway.
            continue
        original = copy.read(state) if state else b""
        held = _keys_in(os.fsencode(path), keys) + _keys_in(original, keys) if state else Counter()
        if gained := _keys_in(os.fsencode(path), keys) + _keys_in(content, keys) - held:
            leaks[path] = sorted(gained)
            place.parent.chmod(0o755)
            place.unlink()
            if state:
                write_file(place, state, original)
    return leaks


def _keys_in(content: bytes, keys: Secrets) -> Counter[str]:
    """Count the keys in a file, by name. With its zero bytes gone, UTF-16 without a mark shows them too."""
    text = content.decode(encoding_of(content), errors="replace").replace("\0", "")
    return Counter(name for _, _, name in keys.spans(text))
