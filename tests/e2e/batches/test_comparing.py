"""Tables, the best jobs and listings, across batches and over seeds."""

import json

import pytest

from tasks_pkg import current_job
from tests.support.cluster import jobyard


def train(lr, seed):
    current_job().log(acc=lr / 4 + 0.125)
    assert (lr, seed) != (1, 2)
    current_job().log(acc=1.125 if (lr, seed) == (1, 0) else lr / 4 + seed / 8)


def sweep(pool, name, **axes):
    batch = pool.options(name=name).sweep(train, **axes)
    batch.wait(progress=False)
    return batch


@pytest.fixture
def grid(pool):
    return sweep(pool, "grid", lr=[1, 3], seed=range(3))


def table(*words):
    return json.loads(jobyard("table", *words, "--json").stdout)


def test_the_best_group_is_not_that_of_the_luckiest_seed(grid):
    assert grid.best(max="acc") == grid[0]
    assert grid.best(max="acc", over=["seed"]) == grid[3:]
    assert grid.best(min="acc:min", over="seed", where="failed=0") == grid[3:]
    [row] = table("grid", "--over", "seed", "--max", "acc")
    assert (row["lr"], row["n"], row["acc"], row["acc:std"]) == (3, 3, 0.875, pytest.approx(0.125))


def test_a_table_shows_failed_runs_in_the_count(grid):
    header, lucky, _ = jobyard("table", "grid", "--over", "seed").stdout.splitlines()
    assert header.split() == ["lr", "n", "failed", "acc", "acc:std"]
    assert lucky.split()[:3] == ["1", "2", "1"]


def test_a_table_joins_batches_and_loose_jobs_and_counts_a_hit_once(pool, grid):
    more = sweep(pool, "grid", lr=[3], seed=range(4))
    loose = grid[3].clone({"seed": 7}).launch()
    loose.wait()
    together = pool.compare(grid.id, [more, loose])
    assert len(together.table()) == 11
    frame = together.to_pandas(over="seed")
    assert frame[["lr", "n", "failed", "missing"]].values.tolist() == [[1, 2, 1, 2], [3, 5, 0, 0]]
    assert table(grid.id, "grid", loose.id, "--over", "seed") == together.table(over="seed")


def test_a_name_of_several_batches_says_that_it_means_the_newest(pool, grid):
    assert "newest" not in jobyard("table", "grid").stderr
    sweep(pool, "grid", lr=[5], seed=[0])
    for words in (["table", "grid"], ["set", "grid", "--tag", "paper"]):
        assert "only the newest of 2 batches named 'grid'" in jobyard(*words).stderr
    assert "Changed 7 jobs" in jobyard("set", "--where", "name=grid", "--tag", "paper").stderr


def test_a_search_chooses_groups_by_their_means(grid):
    assert len(table("--where", "acc>0.9")) == 2
    [row] = table("--where", "acc>0.8", "--where", "lr>0", "--over", "seed")
    assert (row["lr"], row["n"]) == (3, 3)
    assert table("--where", "acc=null", "--over", "seed") == []


def test_the_command_exports_what_python_does(grid):
    words = "table", "grid", "--over", "seed", "--columns", "lr,acc:max", "--where", "lr=3"
    keywords = {"over": "seed", "columns": ["lr", "acc:max"], "where": "lr=3"}
    assert jobyard(*words, "--markdown").stdout == grid.to_markdown(**keywords)
    assert jobyard(*words, "--latex").stdout == grid.to_latex(**keywords)
    assert "| 3 | 0.917 ± 0.072 |" in grid.to_markdown(**keywords)


def test_ls_and_the_bulk_commands_take_the_same_conditions(pool, grid):
    other = sweep(pool, "other", lr=[1], seed=[1])
    found = pool.list_jobs(where=["lr=1", "acc<0.9"], name="gr*", since="1h")
    assert found == [grid[2], grid[1]]
    words = "--where", "lr=1", "--where", "acc<0.9"
    listed = json.loads(jobyard("ls", *words, "--name", "grid", "--mine", "--json").stdout)
    assert [job["id"] for job in listed] == [job.id for job in found[::-1]]
    assert "Did you mean 'acc'" in jobyard("rm", "--where", "ac<1", "--yes", code=2).stderr
    jobyard("rm", "grid", *words, "--yes")
    assert (len(grid), len(other)) == (4, 1)


def test_ls_folds_a_large_batch_so_that_older_jobs_show(pool):
    drafts = pool.options(draft=True)
    older, batch = drafts.run("true"), drafts.sweep("echo {x}", x=range(300))
    newer = drafts.run("true")
    lines = jobyard("ls").stdout.splitlines()[1:]
    assert [line.split()[0] for line in lines] == [older.id, batch.id, newer.id]
    assert "300 created" in lines[1]
    assert len(jobyard("ls", "--all").stdout.splitlines()) == 303
    assert len(json.loads(jobyard("ls", "--json").stdout)) == 50
    assert batch[7].id in jobyard("ls", "--where", "x=7").stdout
