import hashlib
import os

import pytest

from tasks_pkg.files.served.folder import ServedFolder
from tasks_pkg.files.urls import write_at


@pytest.fixture
def synced(monkeypatch):
    """The inodes that have been synced."""
    inodes = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: inodes.add(os.fstat(descriptor).st_ino))
    return inodes


def through_the_server(folder, name, data):
    upload = ServedFolder([str(folder)]).upload(name)
    upload.append(0, data)
    upload.finish(hashlib.sha256(data).hexdigest())


def directly(folder, name, data):
    write_at(f"{folder}/{name}", len(data), [data])


@pytest.mark.parametrize("store", [through_the_server, directly])
def test_a_stored_file_is_synced_with_the_folders_that_name_it(store, tmp_path, synced):
    store(tmp_path, "job/token/name", b"text")
    paths = [tmp_path / name for name in ("job/token/name", "job/token", "job", ".")]
    assert synced == {path.stat().st_ino for path in paths}


def test_a_block_from_a_connection_that_was_given_up_is_ignored(tmp_path):
    upload = ServedFolder([str(tmp_path)]).upload("job/token/name")
    for offset, block in [(0, b"ab"), (0, b"ab"), (4, b"ef"), (2, b"cd")]:
        upload.append(offset, block)
    upload.finish(hashlib.sha256(b"abcd").hexdigest())
    assert (tmp_path / "job/token/name").read_bytes() == b"abcd"


def test_an_unfinished_upload_is_dropped_after_a_day(tmp_path):
    folder = ServedFolder([str(tmp_path)])
    folder.upload("job/token/old").append(0, b"old")
    [old] = tmp_path.glob(".unfinished/*")
    os.utime(old, (0, 0))
    folder.upload("job/token/new").append(0, b"new")
    folder.drop_abandoned_uploads()
    assert [path.read_bytes() for path in tmp_path.glob(".unfinished/*")] == [b"new"]


def test_new_files_need_no_look_at_an_earlier_folder(tmp_path, monkeypatch):
    def lstat(path, lstat=os.lstat):
        assert "dead-mount" not in str(path)
        return lstat(path)

    monkeypatch.setattr(os, "lstat", lstat)
    folder = ServedFolder([str(tmp_path), str(tmp_path.parent / "dead-mount")])
    upload = folder.upload("job/token/name")
    upload.append(0, b"text")
    upload.finish(hashlib.sha256(b"text").hexdigest())
    assert folder.find("job/token/name").read_bytes() == b"text"
