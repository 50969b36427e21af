"""Steps share syncs, and none is used before its line is on disk."""

import asyncio
import contextlib

from fleet.store.journal import Journal


def test_workers_that_go_straight_on_to_their_next_step_still_share_each_sync(tmp_path, monkeypatch):
    path, on_disk = tmp_path / "journal", []
    monkeypatch.setattr("fleet.store.journal._sync", lambda _: on_disk.append(path.read_text()))

    async def work(journal, worker):
        for step in range(5):
            await journal.add(f"{worker}/{step}", "item", None)
            assert f'"{worker}/{step}"' in on_disk[-1]

    async def all_work():
        with contextlib.closing(Journal.open(path)) as journal:
            await asyncio.gather(*(work(journal, worker) for worker in range(16)))

    asyncio.run(all_work())
    assert len(on_disk) == 5
