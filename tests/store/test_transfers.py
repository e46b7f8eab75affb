"""Transfers of many files, and of large ones, counted in round trips."""

import contextlib
import os

import pytest

from tasks_pkg import Pool
from tasks_pkg.model.errors import FileUnavailable
from tasks_pkg.project.unpack import CodeCache
from tasks_pkg.store.blobs.chunks import CHUNK

FILES = {f"folder{number % 10}/{number}.py": b"x = %d" % number for number in range(300)}


@pytest.fixture
def far(proxy):
    """A pool behind the proxy."""
    proxy.delay = 0.02
    return Pool(proxy.url)


@pytest.fixture
def at_most(proxy):
    @contextlib.contextmanager
    def check(round_trips):
        before = proxy.round_trips
        yield
        assert proxy.round_trips - before <= round_trips

    return check


def test_a_cold_node_fetches_a_project_in_a_few_round_trips(far, project, tmp_path, at_most):
    project.write(FILES | {"empty": b"", "large": os.urandom(2 * CHUNK)})
    store = far.connection.store
    snapshot = store.records.get(far.run("true").id).spec.origin.snapshot
    cache = CodeCache(tmp_path / "cache", store.blobs)
    with at_most(6):
        cache.unpack(cache.manifest(snapshot), tmp_path / "copy")
    for name in (*FILES, "empty", "large"):
        assert (tmp_path / "copy" / name).read_bytes() == (project.root / name).read_bytes()


def test_a_large_file_is_read_several_chunks_to_a_round_trip(cluster, far, at_most):
    data = os.urandom(20 * CHUNK + 5)
    cluster.store.file_chunks.write("large", len(data), [data])
    with at_most(12):
        assert b"".join(far.connection.store.file_chunks.read("large", 7)) == data[7:]


def test_a_large_file_is_written_several_chunks_to_a_round_trip(cluster, far, proxy, at_most):
    data = os.urandom(20 * CHUNK)
    proxy.delay = 0.1  # No reply must come back while its page is still being sent.
    with at_most(14):
        far.connection.store.file_chunks.write("large", len(data), [data])
    assert cluster.store.file_chunks.get("large") == data


def test_a_missing_file_does_not_keep_the_next_from_being_read(cluster):
    chunks = cluster.store.file_chunks
    chunks.write("there", 4, [b"text"])
    contents = chunks.read_many([("gone", 2 * CHUNK), ("there", 4)])
    with pytest.raises(FileUnavailable, match="no longer has file gone"):
        list(next(contents))
    assert list(next(contents)) == [b"text"]
