"""Reading someone else's agent from a folder or a git repository, as data. Nothing in it is run.

A repository is never checked out, so no hook, filter or submodule comes into play.
"""

import os
import posixpath
import re
import resource
import stat
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fleet.parsing.fingerprint import is_junk
from fleet.parsing.layout import DEFINING_FILES, standard_name
from fleet.types.errors import FleetError

MAX_FILES = 2_000
MAX_BYTES = 20_000_000
MAX_DOWNLOAD_BYTES = 200_000_000
MAX_DEPTH = 30
GIT_SECONDS = 300
RECORD = ".source.json"

_PROTOCOLS = ("https", "http", "ssh", "git", "file")
_URL = re.compile(
    r"(?P<scheme>[A-Za-z][\w+.-]*)://(?P<user>[^/]*@)?(?P<rest>[^?]*)(?P<query>\?.*)?", re.DOTALL
)
_SCP_ADDRESS = re.compile(r"\w[\w.-]*@\w[\w.-]*:[^:].*")
_SUBMODULE = 0o160000


@dataclass(frozen=True, slots=True)
class Source:
    """Where an agent is: a git URL or an absolute path, and a folder in it."""

    location: str
    folder: str = ""

    @classmethod
    def parse(cls, text: str, base: Path) -> "Source":
        """Parse `PATH-OR-URL[#folder]`. A relative path starts at `base`."""
        location, mark, folder = text.rpartition("#")
        if not mark or os.path.isdir(base / text):
            location, folder = text, ""
        folder = posixpath.normpath(folder.strip("/"))
        if ".." in folder.split("/"):
            raise FleetError("The folder after # must lie inside the source.")
        url = _URL.fullmatch(location)
        if (url["scheme"] not in _PROTOCOLS) if url else re.match(r"[\w+.-]*::", location):
            raise FleetError(
                f"Fleet does not fetch from such an address. Use one of: {', '.join(_PROTOCOLS)}."
            )
        if not url and not _SCP_ADDRESS.fullmatch(location):
            location = os.path.abspath(base / os.path.expanduser(location))
        return cls(location, "" if folder == "." else folder)

    @property
    def is_git(self) -> bool:
        return not self.location.startswith("/")

    @property
    def public_location(self) -> str:
        """The location without a password, token or query. SSH needs its user's name, which is no secret."""
        if not (url := _URL.fullmatch(self.location)):
            return self.location
        user = f"{url['user'][:-1].partition(':')[0]}@" if url["user"] and url["scheme"] == "ssh" else ""
        return f"{url['scheme']}://{user}{url['rest']}"

    @property
    def name(self) -> str:
        """The name that the agent gets by default."""
        return re.split("[/:]", (self.folder or self.public_location).rstrip("/"))[-1].removesuffix(".git")

    def __str__(self) -> str:
        return self.public_location + (f"#{self.folder}" if self.folder else "")


@dataclass(frozen=True, slots=True)
class Fetched:
    """An agent's files by their paths in its folder, those that are executable, and their commit."""

    files: dict[str, bytes]
    executable: frozenset[str]
    commit: str | None


@dataclass(frozen=True, slots=True)
class _Entry:
    """A file that is not read yet. `key` is its path on disk, or its git object."""

    path: str
    mode: int
    size: int
    key: str


def fetch(source: Source) -> Fetched:
    try:
        entries, contents, commit = _from_git(source) if source.is_git else _from_folder(source)
    except OSError as error:
        raise FleetError(f"{source}: cannot read {error.filename or 'it'}: {error.strerror}.") from None
    files = dict(zip((each.path for each in entries), contents, strict=True))
    modes = {each.path: each.mode for each in entries}
    targets = {path: _target(source, path, files, modes) for path in files}
    if sum(len(files[target]) for target in targets.values()) > MAX_BYTES:
        raise _too_large(source)
    if not any(standard_name(Path(path)) in DEFINING_FILES for path in files if "/" not in path):
        inside = sorted({posixpath.dirname(path) for path in files if Path(path).name in DEFINING_FILES})
        folders = ", ".join(f"#{posixpath.join(source.folder, each)}" for each in inside[:20])
        advice = f"Name one of: {folders}" if inside else "Name a folder that has an instructions.md"
        raise FleetError(f"{source} is not an agent's folder. {advice}.")
    return Fetched(
        {path: files[target] for path, target in targets.items()},
        frozenset(path for path, target in targets.items() if modes[target] & stat.S_IXUSR),
        commit,
    )


def _target(source: Source, path: str, files: dict[str, bytes], modes: dict[str, int]) -> str:
    """Return the file itself, or the file of the folder that a link leads to. The link becomes a copy."""
    target = path
    for _ in range(MAX_DEPTH):
        if target not in files:
            break
        if not stat.S_ISLNK(modes[target]):
            return target
        target = posixpath.normpath(posixpath.join(posixpath.dirname(target), os.fsdecode(files[target])))
    raise FleetError(f"{source}: {path} is a link, and does not lead to a file inside the agent's folder.")


def _is_left_out(path: str) -> bool:
    return path in (".env", RECORD) or any(
        is_junk(name) or name.lower() == ".git" for name in path.split("/")
    )


def _too_large(source: Source) -> FleetError:
    return FleetError(
        f"{source} has more than {MAX_FILES:,} files or {MAX_BYTES:,} bytes. Name the agent's own folder."
    )


def _checked(source: Source, entries: Iterable[_Entry]) -> list[_Entry]:
    """Return the entries to read, and refuse what is too large or is no plain file."""
    kept, size = [], 0
    for entry in entries:
        names = entry.path.split("/")
        if {"", ".", ".."} & set(names) or not entry.path.isprintable() or len(names) > MAX_DEPTH:
            raise FleetError(f"{source}: {entry.path[:200]!a} cannot be the name of a file here.")
        if not (stat.S_ISREG(entry.mode) or stat.S_ISLNK(entry.mode)):
            kind = (
                "a submodule, which Fleet does not fetch" if entry.mode == _SUBMODULE else "not a plain file"
            )
            raise FleetError(f"{source}: {entry.path} is {kind}.")
        kept.append(entry)
        if (size := size + entry.size) > MAX_BYTES or len(kept) > MAX_FILES:
            raise _too_large(source)
    return kept


def _from_folder(source: Source) -> tuple[list[_Entry], list[bytes], None]:
    top = Path(source.location).resolve()
    if not (folder := (top / source.folder).resolve()).is_relative_to(top):
        raise FleetError(f"{source}: {source.folder} is a link that leads out of the source.")

    def walk(prefix: str) -> Iterator[_Entry]:
        for path in sorted((folder / prefix).iterdir()):
            if not _is_left_out(name := prefix + path.name):
                status = path.lstat()
                if stat.S_ISDIR(status.st_mode) and name.count("/") < MAX_DEPTH:
                    yield from walk(f"{name}/")
                else:
                    yield _Entry(name, status.st_mode, status.st_size, str(path))

    entries = _checked(source, walk(""))
    contents = [
        os.fsencode(os.readlink(each.key)) if stat.S_ISLNK(each.mode) else Path(each.key).read_bytes()
        for each in entries
    ]
    return entries, contents, None


def _from_git(source: Source) -> tuple[list[_Entry], list[bytes], str]:
    with tempfile.TemporaryDirectory(prefix="fleet-source-") as scratch:

        def git(*words: str, given: str = "") -> bytes:
            return _git(source, Path(scratch), words, given)

        git("init", "--bare", "--template=")
        git(
            "fetch",
            "--quiet",
            "--depth=1",
            "--no-tags",
            "--no-recurse-submodules",
            "--",
            source.location,
            "HEAD",
        )
        commit = git("rev-parse", "FETCH_HEAD^{commit}").decode().strip()
        listing = git("ls-tree", "-r", "-z", "--long", f"{commit}:{source.folder}")
        entries = _checked(source, _tree_entries(listing))
        batch = git("cat-file", "--batch", given="".join(f"{each.key}\n" for each in entries))
    contents, end = [], -1
    for entry in entries:
        start = batch.index(b"\n", end + 1) + 1
        contents.append(batch[start : (end := start + entry.size)])
    return entries, contents, commit


def _tree_entries(listing: bytes) -> Iterator[_Entry]:
    for line in re.finditer(rb"(\d+) \w+ (\w+) +(\d*)-?\t([^\0]*)\0", listing):
        if not _is_left_out(path := os.fsdecode(line[4])):
            yield _Entry(path, int(line[1], 8), int(line[3] or 0), line[2].decode())


def _git(source: Source, scratch: Path, words: tuple[str, ...], given: str) -> bytes:
    """Run git on a bare repository in `scratch`. Neither its files nor its output may pass the limit."""
    # The user's settings for signing in stay, and those that name another repository go.
    local = re.compile(r"GIT_(WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|\w*OBJECT_DIRECTOR\w+)")
    env = {name: value for name, value in os.environ.items() if not local.fullmatch(name)}
    env |= {"GIT_DIR": str(scratch / "git"), "GIT_ALLOW_PROTOCOL": ":".join(_PROTOCOLS)}
    settings = (f"core.hooksPath={os.devnull}", "fetch.unpackLimit=1", "maintenance.auto=false", "gc.auto=0")
    try:
        with (scratch / "output").open("wb") as output:
            done = subprocess.run(
                ["git", *(word for each in settings for word in ("-c", each)), *words],
                input=given.encode(),
                stdout=output,
                stderr=subprocess.PIPE,
                cwd=scratch,
                env=env,
                timeout=GIT_SECONDS,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_DOWNLOAD_BYTES,) * 2),
            )
    except FileNotFoundError:
        raise FleetError(f"{source}: a git URL needs git. Install it, or name a folder.") from None
    except subprocess.TimeoutExpired:
        raise FleetError(f"{source}: git did not finish in {GIT_SECONDS} seconds.") from None
    if not done.returncode:
        return (scratch / "output").read_bytes()
    if any(path.stat().st_size >= MAX_DOWNLOAD_BYTES for path in scratch.rglob("*")):
        raise FleetError(f"{source} is over the limit of {MAX_DOWNLOAD_BYTES:,} bytes. Name a clone of it.")
    if words[0] == "ls-tree":
        raise FleetError(f"{source}: the repository has no folder {source.folder}.")
    said = done.stderr.decode(errors="replace").strip()
    if url := _URL.fullmatch(source.location):
        said = said.replace(url["query"], "") if url["query"] else said
        for secret in filter(None, (url["user"] or "").removesuffix("@").split(":")):
            said = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "…", said)
    raise FleetError(f"{source}: git cannot fetch it: {said[:1000]}")
