import os
import threading
from pathlib import Path

import pytest

from tasks_pkg import JobNotFound, current_job
from tasks_pkg.project.trimming import trim_caches
from tasks_pkg.service.upkeep.cutoff import Cutoff
from tasks_pkg.service.upkeep.prune import Pruner
from tasks_pkg.settings import Settings
from tests.support.cluster import jobyard
from tests.support.inside import echo, fail, held, until


def age_blobs(cluster):
    for index in ("jobyard:blobs", "jobyard:snapshots", "jobyard:litter"):
        for name in cluster.redis.zrange(index, 0, -1):
            cluster.redis.zadd(index, {name: 0}, xx=True)


def pruner_as_of(cluster, moment):
    return Pruner(cluster.pool._connection, Cutoff(moment))


def test_the_command_previews_asks_and_then_leaves_nothing(cluster, project, tmp_path):
    project.write({"code.py": "1"})
    cluster.worker(JOBYARD_FILES=tmp_path / "store")
    pool = cluster.pool
    pool.sweep(lambda data: Path("out").write_bytes(data), data=[b"x" * 5000, b"y"]).results()
    other = pool.options(project="other").submit(echo)
    list(pool.shards({"a": 1}, 1))
    other.wait()
    assert "needs a unit" in jobyard("prune", "--older-than", 30, code=2).stderr
    assert "nothing to remove" in jobyard("prune").stderr
    age_blobs(cluster)
    preview = jobyard("prune", "--older-than", 0, "--dry-run").stdout
    assert "3 jobs (2 in the cache), 1 finished set of shards, 5 kB of files" in preview.replace(
        "5.0", "5"
    )
    declined = jobyard("prune", "--older-than", 0, stdin="n\n", code=1)
    assert declined.stderr.endswith("[y/N] ")
    assert len(pool.list_jobs()) == 3
    jobyard("prune", "--older-than", 0, "-p", "other", "--yes")
    assert len(pool.list_jobs()) == 2
    jobyard("prune", "--older-than", 0, stdin="y\n")
    assert pool.list_jobs() + pool.list_shards() + cluster.redis.keys("jobyard:blob*") == []
    assert not [path for path in tmp_path.glob("store/**/*") if path.is_file()]


def test_a_full_redis_can_be_looked_at_and_pruned(cluster):
    cluster.worker()
    batch, shards = cluster.pool.sweep(echo, value=[1, 2]), cluster.pool.shards({"a": 1}, 1)
    batch.results(), list(shards)
    age_blobs(cluster)
    cluster.redis.config_set("maxmemory", 1)
    assert (batch.counts()["completed"], shards.progress().done) == (2, 1)
    assert cluster.store.entries.savings()[0] == 2
    assert jobyard("ls").stdout.count("completed") >= 2
    jobyard("prune", "--older-than", 0, "--yes")
    assert cluster.pool.list_jobs() + cluster.pool.list_shards() == []
    assert cluster.redis.keys("jobyard:blob*") == []
    cluster.redis.config_set("maxmemory", 0)


def test_what_cached_waiting_and_running_jobs_need_stays(cluster, project, gate):
    def read(ballast):
        return Path("data").read_text()

    project.write({"data": "1", "notes.md": "old"})
    cluster.worker(slots=2)
    pool, cached = cluster.pool, cluster.pool.options(cache=True)
    source, needed, junk = cached.submit(read, b"x" * 999), pool.submit(echo, 5), pool.submit(fail)
    batch = pool.options(cache=False).sweep(echo, value=[1, 2])
    running = pool.submit(held, gate)
    for handle in (source, needed, junk, batch):
        handle.wait()
    moment = cluster.store.client.now() + 0.002
    until(lambda: cluster.store.client.now() > moment + 0.002)
    project.write({"notes.md": "new"})
    assert cached.submit(read, b"x" * 999).cached
    draft = pool.options(draft=True).submit(echo, needed)
    batch[0].reset()
    age_blobs(cluster)

    pruner = pruner_as_of(cluster, moment)
    preview = pruner.preview()
    assert ([job.id for job in pruner.remove(preview).jobs], preview.spared) == ([junk.id], 3)
    with pytest.raises(JobNotFound):
        junk.why()
    project.write({"notes.md": "newer"})
    assert cached.submit(read, b"x" * 999).cached
    assert source.packages()
    gate.open()
    assert (running.result(), draft.launch().result()) == (1, 5)
    cluster.worker("fresh")
    assert source.clone(cache=False).launch("fresh").result() == "1"


def test_what_is_wanted_between_the_preview_and_the_removal_stays(cluster, project, monkeypatch):
    project.write({"data": "1"})
    pool = cluster.pool
    resumed, needed, junk = (pool.run(["cat", "data"]).stop() for _ in range(3))
    project.write({"data": "2"})
    pool.run("true").delete()
    age_blobs(cluster)
    pruner = pruner_as_of(cluster, cluster.store.client.now() + 1)
    preview = pruner.preview()
    assert len(preview.jobs) == 3
    resumed.resume()
    pool.options(after=needed, always=True, in_place=True).run("true")

    late, mark = [], Pruner._mark

    def mark_then_submit(*args):
        marks = mark(*args)
        late.append(pool.run(["cat", "data"]))
        return marks

    monkeypatch.setattr(Pruner, "_mark", mark_then_submit)
    assert [job.id for job in pruner.remove(preview).jobs] == [junk.id]
    cluster.worker()
    assert [(job.result(), job.logs()) for job in (resumed, *late)] == [
        (None, "1\n"),
        (None, "2\n"),
    ]


def test_constant_pruning_harms_no_submission(cluster, project):
    cluster.worker(slots=2, JOBYARD_CODE_CACHE_LIMIT=1)
    done = threading.Event()

    def keep_pruning():
        while not done.is_set():
            pruner = Pruner(cluster.pool._connection, Cutoff.of(cluster.pool._connection, 0, "old"))
            pruner.remove(pruner.preview())

    for number in range(15):
        project.write({"data": str(number)})
        cluster.pool.options(project="old", draft=True).submit(echo, b"%d" % number * 999).stop()
    age_blobs(cluster)
    (thread := threading.Thread(target=keep_pruning)).start()
    try:
        for number in range(15):
            project.write({"data": str(number)})
            assert cluster.pool.submit(echo, b"%d" % number * 999).result() == b"%d" % number * 999
    finally:
        done.set()
        thread.join()
    assert cluster.pool.list_jobs(project="old") == []


@pytest.mark.parametrize("in_redis", [True, False])
def test_uploads_that_a_lost_attempt_never_committed_go_and_nothing_else(
    cluster, tmp_path, monkeypatch, gate, in_redis
):
    def train():
        Path("saved").write_text("1")
        current_job().save("saved")
        gate.wait()

    store = tmp_path / "store"
    if not in_redis:
        monkeypatch.setenv("JOBYARD_FILES", str(store))
    cluster.monitor()
    worker = cluster.worker(**{} if in_redis else {"JOBYARD_FILES": store})
    job = cluster.pool.submit(train)
    gate.reached()
    worker.kill()
    cluster.expire_lease(job, worker)
    assert job.status == "queued"
    names = [f"{job.id}/{job.attempts[0].token}/file-9-half", "0123456789ab/another-pools/file-1-x"]
    for name in names:
        cluster.store.file_chunks.write(name, 1, [b"x"])
        (store / name).parent.mkdir(parents=True, exist_ok=True)
        (store / name).touch()

    def left():
        if in_redis:
            return [not cluster.store.file_chunks.missing([name]) for name in names]
        return [(store / name).exists() for name in names]

    jobyard("prune", "--yes")
    assert left() == [True, True]
    age_blobs(cluster)
    jobyard("prune", "--yes")
    assert left() == [False, True]
    assert not cluster.redis.exists("jobyard:litter")
    assert job.download("saved", tmp_path).read_text() == "1"


def test_a_nodes_cache_of_code_drops_the_least_recently_used(tmp_path):
    (folder := tmp_path / "code/ab").mkdir(parents=True)
    for age in range(5):
        (folder / str(age)).write_bytes(os.urandom(100_000))
        os.utime(folder / str(age), (0, 1000 - age)) if age else None
    trim_caches(Settings(home=tmp_path, code_cache_limit=250_000))
    assert sorted(os.listdir(folder)) == ["0", "1"]
    trim_caches(Settings(home=tmp_path, code_cache_limit=1))
    assert os.listdir(folder) == ["0"]


def test_event_streams_are_bounded_and_a_batch_still_gives_every_job(cluster):
    batch = cluster.pool.sweep(echo, value=[1, 2])
    batch[0].stop()
    streams = ["jobyard:events", f"jobyard:events:{batch.id}"]
    fill = "for _ = 1, 101000 do redis.call('XADD', ARGV[1], '*', unpack(ARGV, 2)) end"
    for stream in streams:
        cluster.redis.eval(
            fill, 0, stream, "job", "x", "status", "queued", "cause", "", "elapsed", 0
        )
    batch[1].stop()
    assert all(100_000 <= cluster.redis.xlen(stream) < 100_200 for stream in streams)
    assert set(batch.as_completed()) == set(batch)


def test_sets_batches_and_entries_that_come_to_be_wanted_stay(cluster):
    cluster.worker()
    pool, cached = cluster.pool, cluster.pool.options(cache=True)
    passed, awaited, slow, junk = sets = [pool.shards({"a": 1}, 1) for _ in range(4)]
    batch, source = pool.sweep(echo, value=[1, 2]), cached.submit(abs, 1)
    for shards in (passed, awaited, junk):
        list(shards)
    batch.wait()
    source.wait()
    pool.options(draft=True).submit(echo, passed)
    moment = cluster.store.client.now() + 0.002
    until(lambda: cluster.store.client.now() > moment + 0.002)
    list(slow)

    pruner = pruner_as_of(cluster, moment)
    preview = pruner.preview()
    assert (len(preview.jobs), set(preview.shard_sets)) == (3, {awaited.id, junk.id})
    pool.options(draft=True, after=awaited).submit(echo)
    batch[0].reset()
    assert cached.submit(abs, 1).cached
    assert pruner.remove(preview).jobs == []
    assert set(pool.list_shards()) == set(sets[:3])
