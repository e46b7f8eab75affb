"""`du` says who takes the space, and `prune` frees files while it keeps the record."""

import json
import os
from pathlib import Path

import pytest

from tasks_pkg import InvalidInput, NotFound, Pool, current_job
from tasks_pkg.service.upkeep.cutoff import Cutoff
from tasks_pkg.service.upkeep.prune_files import FileFilter, FilePruner
from tests.support.cluster import jobyard
from tests.support.inside import until


def train(size=1000):
    for name, scale in {"1.ckpt": 10, "2.ckpt": 20, "plot.png": 1}.items():
        Path(name).write_bytes(os.urandom(size * scale))
    os.symlink("2.ckpt", "best.ckpt")
    current_job().log(step=0, loss=2)
    current_job().log(step=1, loss=1)
    return size


def list_files():
    return current_job().dependencies[0].files()


@pytest.fixture
def cached(cluster):
    cluster.worker(JOBYARD_FILES=cluster.folder / "files")
    return cluster.pool.options(cache=True)


def on_disk(cluster):
    return sum(path.stat().st_size for path in cluster.folder.glob("files/*/*/*"))


def ended(job):
    job.result()
    return job


def test_pruned_files_are_gone_and_the_job_stays_but_is_no_longer_a_hit(cluster, cached):
    job, hit = ended(cached.submit(train)), cached.submit(train)
    words = "prune", "--older-than", 0, "--files", "*.ckpt"
    assert "2 files (30 kB) of 1 job, of which 1 will leave" in jobyard(*words, "--dry-run").stdout
    assert on_disk(cluster) == 31_000
    jobyard(*words, "--yes")
    assert (job.files(), hit.files(), on_disk(cluster)) == (["plot.png"], ["plot.png"], 1000)
    assert (job.result(), job.history("loss")) == (1000, [(0, 2), (1, 1)])
    assert "dropped 2 of its files" in job.why()
    with pytest.raises(NotFound, match="prune has dropped"):
        job.download("1.ckpt")
    again = ended(cached.submit(train))
    assert (again.cached, len(again.files())) == (False, 4)


@pytest.mark.parametrize(
    ("choice", "left"),
    [
        ({"larger_than": "10kB"}, "1.ckpt plot.png"),
        ({"files": ["*.ckpt", "!best.ckpt"]}, "2.ckpt best.ckpt plot.png"),
        ({"files": "*.png", "larger_than": "5kB"}, "1.ckpt 2.ckpt best.ckpt plot.png"),
        ({"files": []}, "1.ckpt 2.ckpt best.ckpt plot.png"),
    ],
)
def test_files_are_chosen_by_pattern_and_size(cached, choice, left):
    job = ended(cached.submit(train))
    cached.prune(0, **choice)
    assert job.files() == left.split()
    assert cached.submit(train).cached == (len(job.files()) == 4)


def test_a_dependent_does_not_mix_up_results_from_before_and_after_a_prune(cached):
    job = ended(cached.submit(train))
    assert len(cached.options(after=job).submit(list_files).result()) == 4
    cached.prune(0, files="*.ckpt")
    assert cached.options(after=job).submit(list_files).result() == ["plot.png"]


def test_equal_jobs_that_lose_different_files_are_not_equal_to_a_dependent(cached):
    for dropped, left in ("ab", "ba"):
        job = ended(cached.options(project=dropped).run("touch a b"))
        cached.prune(0, project=dropped, files=dropped)
        assert cached.options(after=job).submit(list_files).result() == [left]


def test_a_size_without_a_unit_is_refused():
    said = jobyard("prune", "--larger-than", "100", "--yes", code=2).stderr
    assert "needs a unit, as in 100MB" in said


@pytest.mark.parametrize("change", ["tag", "dependent"])
def test_files_stay_for_what_comes_after_they_were_chosen(cluster, cached, change):
    job, hit = ended(cached.submit(train)), cached.submit(train)
    sharers = [cluster.store.records.state(sharer.id) for sharer in (job, hit)]
    if change == "tag":
        hit.update(tags="paper")
    else:
        cached.options(after=hit, draft=True).submit(list_files)
    assert not cluster.store.space.drop_files(sharers, {"plot.png": None}, ["paper"])
    assert "plot.png" in job.files()


def test_a_job_that_is_resumed_without_its_pruned_files_is_not_cached(cached):
    line = 'test "$JOBYARD_ATTEMPT" = 2 || { touch early.txt; echo ready; sleep 600; }'
    job = cached.run(line)
    until(job.logs)
    job.stop().wait()
    cached.prune(0, files="*.txt")
    job.resume().result()
    assert not cached.options(draft=True).run(line).launch().cached


def test_files_stay_for_a_tag_a_newer_hit_or_a_dependent_that_has_yet_to_run(cluster, cached):
    tagged, shared, needed, free = (ended(cached.submit(train, size)) for size in range(1, 5))
    tagged.update(tags="paper")
    cached.options(after=needed, draft=True).submit(list_files)
    connection = cached._connection
    pruner = FilePruner(
        connection, Cutoff.of(connection, 0, None, "paper"), FileFilter.of("*", None)
    )
    preview = pruner.preview()
    assert {file.job for file in preview.files} == {shared.id, free.id}
    assert cached.submit(train, 2).cached
    assert pruner.remove(preview).spared == 3
    assert [len(job.files()) for job in (tagged, shared, needed, free)] == [4, 4, 4, 0]


def test_a_tag_spares_a_job_with_its_batch_and_a_mistyped_one_is_refused(cached):
    batch, other = cached.sweep(train, size=[1, 2]), ended(cached.submit(train))
    batch.wait()
    batch[0].update(tags="paper")
    for typo in ("papr", "Paper", "paper,best", "final"):
        with pytest.raises(InvalidInput, match=r"would spare nothing.*paper"):
            cached.prune(0, keep_tags=typo)
    assert other in cached.list_jobs()
    jobyard("prune", "--older-than", 0, "--keep-tag", "paper", "--yes")
    assert cached.list_jobs() == list(batch)[::-1]


def test_du_counts_each_byte_once_by_project_batch_and_owner(cluster, cached, monkeypatch):
    batch = cached.options(project="vision", name="grid").sweep(train, size=[1000, 2000])
    batch.wait()
    monkeypatch.setenv("JOBYARD_USER", "bob")
    of_bob = Pool().options(project="text", cache=True)
    assert of_bob.submit(train, size=1000).cached
    cluster.worker("redis")
    ended(of_bob.options(queue="redis").submit(train, size=100_000))

    usage = cached.usage()
    assert [(row.name, row.jobs, row.disk) for row in usage.projects] == [
        ("text", 2, 0),
        ("vision", 2, 93_000),
    ]
    assert [(row.name, row.id) for row in usage.batches] == [(None, None), ("grid", batch.id)]
    assert 3_100_000 < usage.owners[0].redis < 3_120_000
    assert usage.total.disk == on_disk(cluster)
    assert usage.total.redis + usage.code < usage.redis_used
    assert json.loads(jobyard("du", "--mine", "--json").stdout)["total"]["jobs"] == 2
    assert ["bob", "2", "3.1", "MB", "0", "B"] in map(str.split, jobyard("du").stdout.splitlines())
