"""A job that only adds metric patterns, or `resume_args`, uses the earlier run and its log."""

import json
import shutil

import pytest

from tests.support.cluster import jobyard
from tests.support.event_files import histories

TRAIN = """
import json, sys
for epoch in range(1, 4):
    print(f"epoch {10 * epoch} loss {float(sys.argv[2]) / epoch} acc {epoch / 10}")
print(json.dumps({"acc": 0.35, "f1": 0.5}))
"""
LOSS, ACC, STEP = {"loss": r"loss (\S+)"}, {"acc": r"acc (\S+)"}, {"step": r"epoch (\d+)"}


@pytest.fixture
def run(pool, project):
    project.write({"train.py": TRAIN})

    def run(metrics, cache=True, **options):
        job = pool.options(metrics=metrics, cache=cache, **options).run(
            ["python", "train.py"], {"lr": 6}
        )
        job.result(60)
        return job

    return run


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, LOSS),
        ({}, LOSS | ACC | STEP),
        (LOSS, LOSS | STEP),
        ({"loss": r"acc (\S+)"}, LOSS),
        (LOSS | ACC, {"loss": r"missing (\S+)", "acc": r"missing (\S+)"}),
    ],
)
def test_the_hit_has_the_curves_of_a_fresh_run_and_its_source_keeps_its_own(run, first, second):
    source = run(first)
    before = histories(source)
    hit, fresh = run(second), run(second, cache=False)
    assert hit.source == source.id
    assert (histories(hit), hit.metrics) == (histories(fresh), fresh.metrics)
    assert histories(source) == before
    source.delete()
    assert histories(hit) == histories(fresh)


def test_a_pattern_takes_its_name_from_a_logger_as_it_would_in_a_run(pool):
    line = r"printf 'epoch,loss\n0,1\n' > history.csv"
    pool.options(cache=True).run(line).result(60)
    hit = pool.options(cache=True, metrics=LOSS).run(line)
    assert (hit.cached, hit.metrics) == (True, {})


def test_a_finished_sweep_gains_a_column_and_runs_nothing(pool, project):
    project.write({"train.py": TRAIN})
    sweep = "sweep", "--wait", "-n", "grid", "lr=3,6"
    jobyard(*sweep, "--", "python", "train.py")
    done = jobyard(*sweep, "-m", r"loss=loss (\S+)", "--", "python", "train.py")
    assert "2 cached" in done.stderr
    rows = json.loads(jobyard("table", "grid", "--json").stdout)
    assert [row["loss"] for row in rows] == [1, 2]


def test_an_edit_or_a_dropped_pattern_still_runs_the_job(run, project):
    run(LOSS)
    assert not run(ACC).cached
    project.write({"train.py": TRAIN + "print()"})
    assert not run(LOSS | ACC).cached


def test_a_reset_takes_away_the_hits_curves_and_the_entry(run):
    run({})
    hit = run(LOSS).reset()
    assert hit.metrics == {}
    hit.launch().result(60)
    assert (hit.cached, len(hit.history("loss"))) == (False, 3)


def test_a_later_step_of_a_pipeline_is_a_hit_too(pool, run):
    first = run({})
    run({}, after=first)
    draft = pool.options(draft=True, cache=True).run(["python", "train.py"], {"lr": 6})
    second = pool.options(metrics=LOSS, cache=True, after=draft).run(
        ["python", "train.py"], {"lr": 6}
    )
    draft.launch()
    second.result(60)
    assert (second.cached, len(second.history("loss"))) == (True, 3)


def test_a_run_without_resume_args_serves_a_job_with_them_but_not_the_reverse(run):
    plain = run({})
    assert run(LOSS, resume_args=["--resume"]).source == plain.id
    run({}, resume_args=["--resume"], env={"OTHER": "1"})
    assert not run({}, env={"OTHER": "1"}).cached


def test_a_long_log_is_read_from_the_file_store_unless_that_has_lost_it(cluster, tmp_path):
    cluster.worker(JOBYARD_FILES=tmp_path / "files")
    pool, line = cluster.pool.options(cache=True), "seq 40000"
    pool.run(line).result(60)
    hit = pool.options(metrics={"n": r"^(\d+)$"}).run(line)
    assert [value for _, value in hit.history("n")] == list(range(1, 40001))
    shutil.rmtree(tmp_path / "files")
    assert not pool.options(metrics={"m": r"^(\d+)$"}).run(line).cached
