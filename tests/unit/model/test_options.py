import re
from pathlib import Path

import pytest

from tasks_pkg import InvalidInput
from tasks_pkg.model.options import Options
from tasks_pkg.model.values.literals import parse_value


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"qeue": "a"}, "Did you mean 'queue'"),
        ({"queue": "a,b"}, "not a queue's name"),
        ({"queue": "jobyard:jobs"}, "not a queue's name"),
        ({"queue": "celery-task-meta-1"}, "Celery uses"),
        ({"priority": "hihg"}, "Did you mean 'high'"),
        ({"name": " "}, "1 to 200 characters"),
        ({"tags": [1]}, "tags=1"),
        ({"env": {"A=B": "1"}}, "cannot name"),
        ({"env": {"A": None}}, "Give text or a number"),
        ({"metrics": {"acc": "acc"}}, "exactly one group"),
        ({"metrics": {"acc": "("}}, "not a pattern"),
        ({"retries": -1}, "whole number"),
        ({"retries": 1.5}, "whole number"),
        ({"timeout": 0}, "at once"),
        ({"in_place": "no"}, "True or False"),
    ],
)
def test_a_wrong_option_is_refused_with_the_mend(options, said):
    with pytest.raises(InvalidInput, match=said):
        Options().updated(options)


def test_options_take_the_forms_that_users_would_try():
    given = {"tags": "a", "inputs": Path("x"), "priority": "HIGH", "env": {"N": 2}, "grace": "1m"}
    options = Options().updated(given | {"metrics": {"acc": re.compile(r"acc (\S+)", re.I)}})
    assert options == Options(
        tags=("a",),
        inputs=("x",),
        priority="high",
        env={"N": "2"},
        grace=60,
        metrics={"acc": r"(?i)acc (\S+)"},
    )
    assert options.updated({"grace": None}).grace == 30


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ('"1e-3"', "1e-3"),
        ("no", "no"),
        ("on", "on"),
        ("null", None),
        ("True", True),
        ("[1, 2]", [1, 2]),
        ("-3", -3),
        ("007", "007"),
        ("[no, 1e-3, 007]", ["no", 0.001, "007"]),
        ("a: b #c", "a: b #c"),
        ("2024-01-02", "2024-01-02"),
        ("", ""),
    ],
)
def test_typed_values(text, value):
    assert repr(parse_value(text)) == repr(value)
