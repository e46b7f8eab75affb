import math

import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks_pkg import InvalidInput
from tasks_pkg.tables.goals import Goal
from tests.support.fakes.records import record, table_of

VALUES = st.floats(-1e6, 1e6) | st.just(math.nan)
RUNS = st.fixed_dictionaries(
    {
        "lr": st.sampled_from([0.1, 0.01, None]),
        "model": st.sampled_from(["a", "b"]),
        "seed": st.integers(0, 5),
        "status": st.sampled_from(["completed", "completed", "failed", "stopped"]),
        "acc": st.lists(VALUES, min_size=1, max_size=3),
    }
)


def same(ours, theirs):
    return math.isnan(theirs) if ours is None else ours == pytest.approx(theirs, abs=1e-6)


@given(
    st.lists(
        RUNS, min_size=1, max_size=40, unique_by=lambda run: (run["lr"], run["model"], run["seed"])
    )
)
def test_grouped_figures_agree_with_pandas(runs):
    records = [
        record(
            {name: run[name] for name in ("lr", "model", "seed")},
            {"acc": run["acc"]},
            run["status"],
        )
        for run in runs
    ]
    columns = ["lr", "model", "n", "failed", "missing", "acc", "acc:n", "acc:max", "acc:min"]
    rows = table_of(records, over="seed", columns=columns).rows

    frame = pandas.DataFrame(runs)
    curves = pandas.DataFrame([dict(enumerate(run["acc"])) for run in runs])
    frame["acc"] = [run["acc"][-1] for run in runs]
    frame["acc:max"], frame["acc:min"] = curves.max(axis=1), curves.min(axis=1)
    groups = frame.groupby(["lr", "model"], dropna=False, sort=False)
    assert len(rows) == groups.ngroups
    for row in rows:
        has_lr = frame["lr"].isna() if row["lr"] is None else frame["lr"] == row["lr"]
        group = frame[has_lr & (frame["model"] == row["model"])]
        completed = group[group["status"] == "completed"]
        assert (row["n"], row["failed"]) == (len(completed), sum(group["status"] == "failed"))
        assert row["n"] + row["failed"] + row["missing"] == groups.size().max()
        assert row["acc:n"] == completed["acc"].count()
        for name in ("acc", "acc:max", "acc:min"):
            assert same(row[name], completed[name].mean())
            assert same(row[f"{name}:std"], completed[name].std())


def seeds(lr, values, **fields):
    return [
        record({"lr": lr, "seed": seed}, {"acc": acc}, **fields) for seed, acc in enumerate(values)
    ]


LUCKY, STEADY = seeds(1, [0.99, 0.5, 0.5]), seeds(2, [0.8, 0.9, 0.85])


def test_a_row_has_the_other_parameters_the_counts_and_each_mean_and_deviation():
    _, row = table_of(LUCKY + STEADY, over="seed").rows
    assert row == {
        "name": "train",
        "lr": 2,
        "n": 3,
        "failed": 0,
        "missing": 0,
        "acc": 0.85,
        "acc:std": pytest.approx(0.05),
        "jobs": [job.state.id for job in STEADY],
    }


def test_the_best_group_has_the_best_mean_and_not_the_luckiest_seed():
    assert table_of(LUCKY + STEADY, over="seed").only_best(Goal("acc", 1)).members == [STEADY]


def test_a_best_group_that_lacks_runs_is_pointed_out():
    best = table_of(LUCKY[:1] + STEADY, over="seed").only_best(Goal("acc", 1))
    assert "only 1 of its runs, and another from 3" in best.caveats[-1]


def test_a_condition_on_a_metric_chooses_groups_and_one_on_a_seed_chooses_jobs():
    [row] = table_of(LUCKY + STEADY, over="seed", where=["acc>0.8", "seed<2", "n=2"]).rows
    assert (row["lr"], row["acc"]) == (2, pytest.approx(0.85))


def test_a_completed_run_that_diverged_shows_in_the_metrics_own_count():
    [row] = table_of(seeds(1, [1, 3, math.nan]), over="seed").rows
    assert (row["n"], row["acc"], row["acc:n"]) == (3, 2, 2)


def test_a_cache_hit_and_its_source_count_once_and_a_rerun_replaces_a_failure():
    first = [*seeds(1, [1], output="shared"), record({"lr": 1, "seed": 1}, status="failed")]
    again = [*seeds(1, [1], output="shared"), record({"lr": 1, "seed": 1}, {"acc": 3})]
    [row] = table_of(first + again, over="seed").rows
    assert (row["n"], row["failed"], row["missing"], row["acc"]) == (2, 0, 0, 2)


def test_a_hit_with_an_added_metric_counts_in_the_place_of_its_source():
    source, later = (record({"seed": 0}, {"loss": 1}, output="shared") for _ in range(2))
    hit = record({"seed": 0}, {"loss": 1, "acc": 2}, output="shared")
    [row] = table_of([source, hit, later], over="seed").rows
    assert (row["n"], row["acc"]) == (1, 2)


def test_an_infinite_value_leaves_no_deviation():
    [row] = table_of(seeds(1, [1, math.inf, 2]), over="seed").rows
    assert (row["acc"], math.isnan(row["acc:std"])) == (math.inf, True)


def test_loose_jobs_stay_apart_by_a_name_that_several_seeds_have():
    own_names = [record({"lr": 1, "seed": seed}, {"acc": 5}, name=f"s{seed}") for seed in (0, 1)]
    records = [*seeds(1, [1, 1], name="base"), *seeds(1, [2, 4], name="ours"), *own_names]
    rows = table_of(records, over="seed").rows
    assert [(row["name"], row["acc"]) for row in rows] == [("base", 1), ("ours", 3), ("train", 5)]
    assert (
        "named 's0' and 's1' count as runs of one group"
        in table_of(records, over="seed").caveats[0]
    )


def test_a_lone_job_keeps_its_name():
    [row] = table_of(seeds(1, [1], name="baseline"), over="seed").rows
    assert row["name"] == "baseline"


def test_columns_that_hide_what_tells_groups_apart_are_pointed_out():
    assert table_of(LUCKY + STEADY, over="seed", columns=["lr", "acc"]).caveats == ()
    [caveat] = table_of(LUCKY + STEADY, over="seed", columns=["n", "acc"]).caveats
    assert "also differ in lr" in caveat


def test_a_group_that_mixes_variables_is_pointed_out():
    records = [record({"seed": seed}, env={"OPT": opt}) for seed, opt in enumerate(["sgd", "adam"])]
    assert "env differs" in table_of(records, over="seed").caveats[-1]


def test_batches_of_different_names_stay_apart_and_those_of_one_name_join():
    records = [*seeds(1, [1], batch="a"), *seeds(1, [2], batch="b"), *seeds(1, [4], batch="c")]
    table = table_of(records, over="seed", batch_names={"a": "old", "b": "new", "c": "new"})
    assert [(row["name"], row["acc"]) for row in table.rows] == [("old", 1), ("new", 3)]
    assert "the same seed" in table.caveats[-1]


def test_a_parameter_that_is_named_like_a_count_keeps_its_column():
    [row] = table_of([record({"n": 7, "seed": 0})], over="seed", where="params.n=7").rows
    assert (row["params.n"], row["n"]) == (7, 1)


@pytest.mark.parametrize(
    ("keywords", "hint"),
    [
        ({"over": "sed"}, "'seed'"),
        ({"over": "seed", "sort": "acc:sd"}, "'acc:std'"),
        ({"over": "seed", "where": "ac>1"}, "'acc'"),
        ({"columns": ["acc:mx"]}, "'acc:max'"),
    ],
)
def test_a_mistyped_name_gets_the_nearest(keywords, hint):
    with pytest.raises(InvalidInput, match=f"Did you mean {hint}"):
        table_of(STEADY, **keywords)
