"""Content between two machines' blob stores, through a folder. These tests need no Temporal server."""

import asyncio
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleet.distributed.codec import ContentCodec
from fleet.distributed.mirror import BlobMirror
from fleet.distributed.storage import FileStore
from fleet.store.secrets import Secrets
from fleet.types.errors import FleetError
from fleet.workspace.blobs import BlobStore, blob_name
from tests.support.workers import OWN_SETTINGS, free_port

KEY = "a-made-up-key-that-is-long-enough"


def machine(folder, name, key="", most=None):
    store, blobs = (
        FileStore(SimpleNamespace(codec=ContentCodec(key)), f"{folder}/store", {}),
        BlobStore(folder / name),
    )
    if most:  # As Temporal's history holds them.
        store.piece_bytes = store.pack_bytes = most
    return BlobMirror(store, blobs, Secrets([("API_KEY", "made-up-7f3a9c1e5b")])), blobs


def send(folder, contents, **how):
    mirror, blobs = machine(folder, "starter.db", **how)
    return asyncio.run(mirror.send(set(map(blobs.add, contents))))


@settings(max_examples=20)
@given(st.lists(st.binary(max_size=30)), st.sampled_from(["", KEY]), st.sampled_from([None, 12]))
def test_files_arrive_whole_however_they_are_cut_and_packed(contents, key, most):
    with tempfile.TemporaryDirectory() as name:
        mirror, blobs = machine(Path(name), "worker.db", key, most)
        asyncio.run(mirror.receive(send(Path(name), contents, key=key, most=most)))

        assert [blobs.get(blob_name(each)) for each in contents] == contents


def test_many_files_are_packed_and_none_is_sent_for_a_second_attempt(tmp_path):
    contents = {blob_name(each): each for each in (b"%d" % number for number in range(1200))}
    (starter, ours), (worker, theirs) = (machine(tmp_path, name, most=200) for name in ("one.db", "two.db"))
    ours.put(contents)

    packs = asyncio.run(starter.send(set(contents)))
    asyncio.run(worker.receive(packs))
    shutil.rmtree(tmp_path / "store")

    assert len(packs) < 25 and list(theirs.each(list(contents))) == list(contents.values())
    assert set(asyncio.run(starter.send(set(contents)))) == set(packs) and not (tmp_path / "store").exists()


@pytest.mark.parametrize("key", ["", KEY])
def test_a_store_keeps_each_content_once_across_runs_and_damage_is_noticed(tmp_path, key):
    send(tmp_path, [b"one", b"two"], key=key)
    before = {path: path.stat().st_ino for path in tmp_path.glob("store/*/*")}
    packs = send(tmp_path, [b"one", b"two", b"three"], key=key)

    after = {path: path.stat().st_ino for path in tmp_path.glob("store/*/*")}
    assert len(after) == 3 and before.items() < after.items()
    min(after).write_bytes(b"other")
    with pytest.raises(FleetError, match=f"{min(after).name} is missing or damaged"):
        asyncio.run(machine(tmp_path, "worker.db", key)[0].receive(packs))


def test_a_file_that_holds_a_key_travels_only_encrypted(tmp_path):
    with pytest.raises(FleetError, match="Set FLEET_PAYLOAD_KEY"):
        send(tmp_path, [b"key = made-up-7f3a9c1e5b"])
    assert not (tmp_path / "store").exists()
    assert send(tmp_path, [b"key = made-up-7f3a9c1e5b"], key=KEY)


@pytest.mark.parametrize(
    ("words", "env", "error"),
    [
        (["--store", "ftp://127.0.0.1/x"], {}, "--store takes a folder, or s3://"),
        (["--store", "s3://id:made-up@bucket"], {}, "with no key in it"),
        (["--store", "s3:/bucket"], {}, "--store takes a folder, or s3://"),
        (["--store", "here"], {}, "is in the workspace"),
        ([], {"FLEET_PAYLOAD_KEY": "short"}, "needs 32 characters"),
        ([], {"FLEET_HEARTBEAT": "soon"}, "a whole number of seconds"),
    ],
)
def test_a_bad_setting_is_named_before_anything_starts(team, words, env, error):
    ran = team.run(
        "--on", "temporal", "--address", f"127.0.0.1:{free_port()}", *words, env=OWN_SETTINGS | env
    )

    assert ran.code == 2 and error in ran.err and "made-up" not in ran.err
    assert not (team.home / "state").exists()
