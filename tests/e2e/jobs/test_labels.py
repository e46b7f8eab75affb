"""Names, notes and tags can change at any time."""

import json

import pytest

from tasks_pkg import InvalidInput, NotFound, Point, WrongState
from tests.support.cluster import jobyard
from tests.support.inside import until


def test_a_running_job_is_relabelled_and_found_by_its_new_labels(pool, gate):
    job = pool.options(tags=["old", "kept"], note="First try").submit(gate.wait)
    until(lambda: job.status == "running")
    assert job.note == "First try"
    job.update(name="baseline", note="Figure 2\nof the paper", add_tags="paper", remove_tags="old")
    gate.open()
    job.result()
    assert (job.name, job.note, job.tags) == (
        "baseline",
        "Figure 2\nof the paper",
        ["kept", "paper"],
    )
    assert pool.list_jobs(tag="paper", name="base*", where="note~figure") == [job]
    assert pool.list_jobs(tag="old") == []
    assert "of the paper" in jobyard("show", job.id).stdout
    assert (job.update(note="", tags=[]).note, job.tags, job.name) == (None, [], "baseline")


def test_a_note_needs_no_new_worker_and_no_new_run(pool):
    cached = pool.options(cache=True)
    cached.run("true").update(name="renamed").result()
    hit = cached.options(note="again").run("true")
    shown = json.loads(jobyard("show", hit.id, "--json").stdout)
    assert (shown["cached"], shown["note"], shown["requires"]) == (True, "again", [])


def test_a_clone_has_its_parents_present_name_and_tags_but_not_its_note(pool):
    job = pool.options(draft=True, name="a", tags="x", note="Mine").run("true")
    clone = job.update(name="b", tags="y").clone()
    assert (clone.name, clone.tags, clone.note) == ("b", ["y"], None)


def test_a_batch_is_renamed_with_the_jobs_that_have_its_name(pool):
    points = [{"x": 1}, Point({"x": 2}, name="own")]
    batch = pool.options(draft=True, name="tmp").submit_batch("echo {x}", points)
    jobyard("set", "tmp", "--name", "final", "--tag", "paper")
    assert pool.get_batch("final") == batch
    assert [(job.name, job.tags) for job in batch] == [("final", ["paper"]), ("own", ["paper"])]
    with pytest.raises(NotFound):
        pool.get_batch("tmp")
    jobyard("set", "final", "--where", "x=2", "--name", "odd", "--untag", "paper")
    assert (batch.name, batch[1].name, batch[1].tags) == ("final", "odd", [])
    assert batch.update(note="Done")[0].note == "Done"


def test_a_name_that_was_meant_as_a_filter_renames_nothing_unasked(pool):
    jobs = [pool.options(draft=True).run("true") for _ in range(2)]
    words = "set", "--name", "res*", "--since", "7d", "--tag", "best"
    assert "Replace the names of 2 jobs by 'res*'?" in jobyard(*words, code=2).stderr
    assert [(job.name, job.tags) for job in jobs] == [("true", [])] * 2
    jobyard(*words, "--yes")
    assert [job.name for job in jobs] == ["res*"] * 2


def test_a_wrong_label_changes_nothing(pool):
    job = pool.options(draft=True).run("true")
    for wrong in ({"note": "x" * 10_001}, {"tags": [""]}, {"add_tags": "a", "remove_tags": "a"}):
        with pytest.raises(InvalidInput):
            job.update(name="new", **wrong)
    assert "Say what to change" in jobyard("set", job.id, code=2).stderr
    assert job.name == "true"


def test_a_batch_is_reset_and_deleted_as_a_whole(pool, gate):
    batch = pool.sweep(lambda x: gate.wait(), x=range(3))
    until(lambda: batch.counts()["running"] == 2)
    with pytest.raises(WrongState, match="force"):
        batch.delete()
    assert batch.reset().counts()["created"] == 3
    batch.delete()
    assert (pool.list_jobs(), pool.list_batches()) == ([], [])
