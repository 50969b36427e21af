"""Sending a run's files between the blob stores of the starting command and its workers."""

import asyncio
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fleet.distributed.codec import VARIABLE
from fleet.distributed.storage import ContentStore
from fleet.loop.concurrency import run_concurrently
from fleet.store.secrets import Secrets
from fleet.types.errors import FleetError
from fleet.workspace.blobs import BlobStore, blob_name

_PACKS_AT_ONCE = 8


@dataclass(frozen=True, slots=True)
class Pack:
    """Files that were stored end to end as one content: its pieces, and their sizes."""

    pieces: tuple[str, ...]
    sizes: tuple[int, ...]


class BlobMirror:
    """Remembers which pack holds each blob, so that it travels once, however many attempts use it."""

    def __init__(self, store: ContentStore, blobs: BlobStore, secrets: Secrets) -> None:
        self._store, self._blobs, self._secrets = store, blobs, secrets
        self._pack_of: dict[str, Pack] = {}
        self._known: set[Pack] = set()
        self._holds_key: dict[str, bool] = {}
        self._lock = asyncio.Lock()

    async def exposing_keys(self, names: set[str]) -> set[str]:
        """Return those of the blobs that hold a key, if they would travel unencrypted."""
        if self._store.codec.encrypts or not self._secrets:
            return set()
        async with self._lock:
            if new := list(names - self._holds_key.keys()):
                texts = (content.decode(errors="replace") for content in self._blobs.each(new))
                found = await asyncio.to_thread(list, (self._secrets.redact(text) != text for text in texts))
                self._holds_key.update(zip(new, found, strict=True))
        return {name for name in names if self._holds_key[name]}

    async def send(self, names: set[str]) -> tuple[Pack, ...]:
        """Store those of the blobs that have not travelled yet, and return the packs that hold them all."""
        if await self.exposing_keys(names - self._pack_of.keys()):
            raise FleetError(f"A changed file holds a key, so it can travel only encrypted. Set {VARIABLE}.")
        async with self._lock:
            new = sorted(names - self._pack_of.keys())
            groups, unsent = _grouped(self._blobs.each(new), self._store.pack_bytes), iter(new)
            while new and (some := await asyncio.to_thread(list, itertools.islice(groups, _PACKS_AT_ONCE))):
                stored = await run_concurrently(self._store.put(b"".join(files)) for files in some)
                for pieces, files in zip(stored, some, strict=True):
                    self._remember(Pack(pieces, tuple(map(len, files))), itertools.islice(unsent, len(files)))
        return tuple({id(pack): pack for pack in map(self._pack_of.__getitem__, names)}.values())

    async def receive(self, packs: Iterable[Pack]) -> None:
        """Put the files of these packs in the blob store, under hashes that are worked out here."""
        async with self._lock:
            new = (pack for pack in packs if pack not in self._known)
            while some := list(itertools.islice(new, _PACKS_AT_ONCE)):
                contents = await run_concurrently(self._store.get(pack.pieces) for pack in some)
                await asyncio.to_thread(self._unpack, some, contents)

    def _unpack(self, packs: list[Pack], contents: list[bytes]) -> None:
        unpacked = []
        for pack, content in zip(packs, contents, strict=True):
            spans = itertools.pairwise(itertools.accumulate(pack.sizes, initial=0))
            unpacked.append({blob_name(file): file for file in (content[start:end] for start, end in spans)})
        self._blobs.put({name: file for files in unpacked for name, file in files.items()})
        for pack, files in zip(packs, unpacked, strict=True):
            self._remember(pack, files)

    def _remember(self, pack: Pack, names: Iterable[str]) -> None:
        self._known.add(pack)
        self._pack_of.update(dict.fromkeys(names, pack))


def _grouped(files: Iterable[bytes], most: int) -> Iterator[list[bytes]]:
    """Yield the files in order, in groups of fewer than `most` bytes. A larger file is alone."""
    group: list[bytes] = []
    size = 0
    for file in files:
        if group and size + len(file) >= most:
            yield group
            group, size = [], 0
        group.append(file)
        size += len(file)
    if group:
        yield group
