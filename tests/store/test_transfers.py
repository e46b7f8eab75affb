"""Transfers of many files, and of large ones, counted in round trips."""

import contextlib
import os

import pytest

from tasks_pkg import Pool
from tasks_pkg.files.downloads import download
from tasks_pkg.files.store import IN_REDIS, Target
from tasks_pkg.files.time_limits import within
from tasks_pkg.files.uploads import Uploads
from tasks_pkg.model.errors import FileUnavailable, JobyardError
from tasks_pkg.model.record import JobFile, Stored
from tasks_pkg.project.unpack import CodeCache
from tasks_pkg.settings import Settings
from tasks_pkg.store.blobs.chunks import CHUNK
from tasks_pkg.store.connection.client import RedisClient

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
    store = far._connection.store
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
        assert b"".join(far._connection.store.file_chunks.read("large", 7)) == data[7:]


def test_a_large_file_does_not_exist_if_redis_refuses_one_of_its_chunks(cluster, monkeypatch):
    chunks, send = cluster.store.file_chunks, RedisClient.pipeline

    def spoil_first_chunk(client, commands):
        return send(
            client, [command[:3] if command[2:3] == (0,) else command for command in commands]
        )

    monkeypatch.setattr(RedisClient, "pipeline", spoil_first_chunk)
    with pytest.raises(JobyardError, match="refused a command"):
        chunks.write("large", CHUNK + 5, [bytes(CHUNK + 5)])
    assert chunks.missing(["large"]) == ["large"]


def test_a_large_file_is_written_several_chunks_to_a_round_trip(cluster, far, proxy, at_most):
    data = os.urandom(20 * CHUNK)
    proxy.delay = 0.1  # No reply must come back while its page is still being sent.
    with at_most(14):
        far._connection.store.file_chunks.write("large", len(data), [data])
    assert cluster.store.file_chunks.get("large") == data


def test_a_missing_file_does_not_keep_the_next_from_being_read(cluster):
    chunks = cluster.store.file_chunks
    chunks.write("there", 4, [b"text"])
    contents = chunks.read_many([("gone", 2 * CHUNK), ("there", 4)])
    with pytest.raises(FileUnavailable, match="no longer has file gone"):
        list(next(contents))
    assert list(next(contents)) == [b"text"]


def uploads_to(files, place):
    settings = Settings(files=None if place == IN_REDIS else str(place))
    return Uploads(files._chunks, files._server, settings, "job/token/file", 10**9, within(30))


def put(files, place):
    """Store `FILES` under a prefix, and return their references by name."""
    return uploads_to(files, place).put_small(FILES)


@pytest.fixture(params=["redis", "folder"])
def place(request, tmp_path):
    return IN_REDIS if request.param == "redis" else f"{tmp_path}/store/"


def test_many_small_files_are_stored_downloaded_and_deleted_in_a_few_round_trips(
    far, place, tmp_path, at_most
):
    files = far._connection.files
    with at_most(10):
        stored = put(files, place)
        download(files, {name: JobFile(stored[name]) for name in FILES}, ".", str(tmp_path / "to"))
        files.delete_many(list(stored.values())[1:])
        present = list(files.has_many(list(stored.values())))
    assert present == [True] + [False] * (len(FILES) - 1)
    assert {name: (tmp_path / "to" / name).read_bytes() for name in FILES} == FILES


def test_saving_many_files_reports_an_unavailable_one_and_saves_the_rest(cluster, place, project):
    files, failed = cluster.pool._connection.files, []
    stored = list(put(files, place).values())[:3]
    targets = [Target(file, project.root / name) for file, name in zip(stored, "abc", strict=True)]
    files.delete(stored[1])
    files.save_many(targets, on_unavailable=lambda target, _: failed.append(target))
    assert (failed, sorted(os.listdir())) == ([targets[1]], ["a", "c"])


def test_saving_many_files_leaves_nothing_partial_when_it_is_stopped(cluster, place, project):
    files = cluster.pool._connection.files
    stored = put(files, place).values()
    targets = [Target(file, project.root / str(number)) for number, file in enumerate(stored)]
    files.save_many(targets, is_stopped=targets[0].path.exists)
    assert 0 < len(os.listdir()) < len(FILES)
    assert all(name.isdigit() for name in os.listdir())


def test_files_that_cannot_be_stored_are_left_out_of_the_answer(cluster, tmp_path):
    (tmp_path / "file").touch()
    cluster.redis.config_set("maxmemory", 1)
    for place in IN_REDIS, tmp_path / "file":
        assert put(cluster.pool._connection.files, place) == {}


def test_many_dependencies_are_checked_in_a_few_round_trips(cluster, far, at_most):
    jobs = list(cluster.pool.sweep("true", number=range(100)))
    with at_most(20):
        far.options(after=jobs).run("true")


def test_the_files_of_many_jobs_are_found_in_a_few_round_trips(cluster, far, at_most):
    jobs = list(cluster.pool.sweep("true", number=range(50)))
    files = {name: JobFile(Stored(f"/{name}", 1, "")) for name in map(str, range(1000))}
    writer = cluster.store.attempt(jobs[0].id)
    writer.claim(jobs[0].id, "id", "name", 60)
    writer.write_files(files)
    states = [cluster.store.records.state(job.id) for job in jobs]
    with at_most(5):
        found = list(far._connection.store.outputs.references_of_each(states))
    assert list(map(len, found)) == [1000] + [0] * 49
