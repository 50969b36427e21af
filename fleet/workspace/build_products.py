"""Recognising build products: compiled files, and the folders that build tools fill."""

import posixpath
import re
from collections.abc import Callable
from pathlib import Path

from fleet.types.work import FileState, Patch
from fleet.workspace.ignores import IgnoreFile
from fleet.workspace.paths import prefixes, within

BUILD_PRODUCT = "it is a build product. If it is meant to land, add its path after a ! to the top .gitignore"

# ELF, ar, Mach-O, Java classes, WebAssembly, PE, and the notes and counts of gcov.
_COMPILED = re.compile(
    rb"\x7fELF|!<arch>\n|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe|\x00asm|MZ.\x00|oncg|adcg", re.DOTALL
)
_FOLDER_MARKS = ("CACHEDIR.TAG", "CMakeCache.txt")
_SUFFIXES = (".egg-info", ".dSYM", ".tsbuildinfo", ".pyc", "CMakeFiles")


def is_compiled(content: bytes) -> bool:
    return bool(_COMPILED.match(content))


def build_products(patch: Patch, root: Path, read: Callable[[FileState], bytes]) -> list[str]:
    """Return the paths in a patch that a build wrote, except those that `.gitignore` keeps with a `!`."""
    moved = {change.before.blob for change in patch if change.before}
    written = [each for each in patch if each.after and each.after.blob not in moved]
    new = [change.path for change in written if not change.before]
    folders = {posixpath.dirname(path) for path in new if posixpath.basename(path) in _FOLDER_MARKS}
    found = {
        path for path in new if within(path, folders) or any(p.endswith(_SUFFIXES) for p in prefixes(path))
    }
    found |= {c.path for c in written if c.after and c.path not in found and is_compiled(read(c.after))}
    # A compiler lists what an object file depends on in a file beside it.
    found |= {path for path in new if path.endswith(".d") and f"{path[:-2]}.o" in found}
    rules = IgnoreFile(root / ".gitignore") if found and not (root / ".gitignore").is_symlink() else None
    return [path for path in found if not rules or rules.ignores(path, False) is not False]
