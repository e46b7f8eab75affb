"""One syntax of conditions finds the same jobs in the pool and in a table."""

import math
from datetime import date, timedelta

import pytest
from msgspec import structs

from tasks_pkg import InvalidInput
from tasks_pkg.curves.collector import Curves
from tasks_pkg.service.reading.search import find_ids, find_jobs
from tasks_pkg.store.attempts.writer import OutputDelta
from tasks_pkg.store.search import search
from tasks_pkg.tables.filters import JobFilter
from tests.support.fakes.records import table_of

JOBS = {
    "a": ({"lr": 0.1, "cfg": {"depth": 2}, "model": "ResNet", "aug": True}, [3, 1, 2], ["x", "y"]),
    "b": ({"lr": 0.01, "cfg": {"depth": 4}, "model": "1e3", "aug": False}, [5, math.nan], ["y"]),
    "c=1": ({"lr": math.nan, "cfg": {"depth": 4}, "model": "vit", "aug": False}, [], []),
}


def submit(played, name, params, losses=(), tags=(), owner="ada"):
    new = played.new_job(name=name, tags=tags, configs={"net": {"width": len(name)}})
    new = structs.replace(new, spec=structs.replace(new.spec, params=params))
    played.store.jobs.submit([new], owner)
    writer, curves = played.start_next(), Curves({}, None)
    for loss in losses:
        curves.log(None, {"loss": loss})
    writer.append_output(OutputDelta(None, curves.step, curves.take()))
    played.finish(writer, "completed" if losses else "exception")


@pytest.fixture
def names(played, monkeypatch):
    """Fill the pool, and return a function that gives the names of a filter's jobs."""
    monkeypatch.setattr(search, "PAGE", 2)
    for name, (params, losses, tags) in JOBS.items():
        submit(played, name, params, losses, tags, owner="bob" if name == "b" else "ada")
    return lambda **given: [
        job.state.name for job in find_jobs(played.store, JobFilter.of(**given))
    ][::-1]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("lr=1e-1", "a"),
        (" lr < 0.05 ", "b"),
        ("lr=nan", "c=1"),
        ("cfg.depth>=4", "b c=1"),
        ("params.cfg.depth=2", "a"),
        ("configs.net.width=3", "c=1"),
        ("model=1e3", "b"),
        ("model~res", "a"),
        ("model>'5'", "a c=1"),
        ("aug=yes", "a"),
        ("aug=false", "b c=1"),
        ("loss<3", "a"),
        ("loss=nan", "b"),
        ("loss=null", "c=1"),
        ("loss:min<=1", "a"),
        ("metrics.loss:max>4", "b"),
        ("name='c=1'", "c=1"),
        ("status=Failed", "c=1"),
        ("owner=bob", "b"),
        ("job.owner!=bob", "a c=1"),
        ("tag=y", "a b"),
        ("tag!=x", "b c=1"),
        ("time<1h", "a b c=1"),
        ("created>1d", "a b c=1"),
        ("created<2020-01-01", ""),
        (["loss:max>2", "lr=0.01"], "b"),
    ],
)
def test_a_condition_finds_its_jobs(played, names, where, expected):
    assert names(where=where) == expected.split()
    table = table_of(list(played.store.records.all())[::-1], where)
    assert [row["name"] for row in table.rows] == expected.split()


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"name": "[ab]"}, "a b"),
        ({"name": "c*", "owner": "ada"}, "c=1"),
        ({"since": "1h", "tag": "x"}, "a"),
        ({"since": date.today() + timedelta(2)}, ""),
        ({"before": "yesterday"}, ""),
    ],
)
def test_a_filter_finds_its_jobs(names, given, expected):
    assert names(**given) == expected.split()


def test_a_job_that_lacks_a_name_does_not_meet_not_equal(played, names):
    submit(played, "unrelated", {})
    assert names(where="lr!=0.1") == ["b", "c=1"]


@pytest.mark.parametrize(
    ("where", "expected"),
    [("loss>100", []), ("loss<1", ["d"]), ("loss=mse", ["d"]), ("lr>0.05", ["a"])],
)
def test_a_number_is_never_ranked_against_text(played, names, where, expected):
    submit(played, "d", {"loss": "mse", "lr": "auto"}, [0.5])
    assert names(where=where) == expected
    table = table_of(list(played.store.records.all()), where)
    assert [row["name"] for row in table.rows] == expected


def test_a_parameter_that_is_named_like_a_label_must_be_told_apart(played, names):
    submit(played, "d", {"tag": "v1"}, tags=["y"])
    with pytest.raises(InvalidInput, match=r"Write job\.tag or params\.tag"):
        names(where="tag!=y")
    assert (names(where="job.tag!=y"), names(where="params.tag=v1")) == (["c=1"], ["d"])


def test_a_name_that_only_other_jobs_have_is_no_error(names):
    assert names(status="failed", where="loss<9") == []


@pytest.mark.parametrize(
    ("where", "said"),
    [
        ("los<1", "Did you mean 'loss'"),
        ("loss:mn<1", "Did you mean 'loss:min'"),
        ("los=null", "Did you mean 'loss'"),
        (["lr=5", "modl=vit"], "Did you mean 'model'"),
        ("lr!=0,1", "holds no text"),
        ("model>5", "holds no numbers"),
        ("lr>0 and loss<1", "separately"),
        ("model~a or model~b", "separately"),
        ("lr", "not a condition"),
        ({"lr": 0.1}, "0.1} is not a condition"),
        ("status=don", "status"),
        ("created>7", "not a time"),
        ("created=2025-01-01", "cannot be compared"),
    ],
)
def test_a_wrong_condition_is_refused_with_its_cause(names, where, said):
    with pytest.raises(InvalidInput, match=said):
        names(where=where)


def test_a_limit_gives_the_newest_matches(played, names):
    [job] = find_ids(played.store, JobFilter.of(where="loss:max>0"), limit=1)
    assert played.state(job).name == "b"
