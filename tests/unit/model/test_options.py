import re
from pathlib import Path

import pytest

from tasks_pkg import InvalidInput
from tasks_pkg.cache import identity
from tasks_pkg.model.options import OPTIONS, OptionKeywords, Options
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
        ({"env": {"A": []}}, "Give text or a number"),
        ({"metrics": {"acc": "acc"}}, "exactly one group"),
        ({"metrics": {"acc": "("}}, "not a pattern"),
        ({"retries": -1}, "whole number"),
        ({"retries": 1.5}, "whole number"),
        ({"timeout": 0}, "at once"),
        ({"in_place": "no"}, "True or False"),
    ],
)
def test_a_wrong_option_is_refused_with_the_fix(options, said):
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


def test_the_keywords_for_editors_are_those_of_the_table():
    assert list(OptionKeywords.__annotations__) == list(OPTIONS) == list(Options.__struct_fields__)


def test_the_options_in_the_cache_key_are_those_that_stored_keys_have():
    of_functions = {"configs", "env", "inputs", "metrics", "version"}
    assert identity.option_facts(Options(), for_command=False).keys() == of_functions
    assert identity.option_facts(Options(), for_command=True).keys() == of_functions | {"flags"}


def test_a_new_option_is_in_the_cache_key_only_when_it_is_set(monkeypatch):
    monkeypatch.setattr(identity, "OPTIONS_OF_EVERY_VERSION", OPTIONS.keys() - {"version"})
    assert "version" not in identity.option_facts(Options(), for_command=False)
    assert identity.option_facts(Options(version="2"), for_command=False)["version"] == "2"


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (r"acc (\S+)", r"acc (\S+)"),
        (r"acc (\p{Nd}+)", r"acc (\p{Nd}+)"),
        (re.compile(r"(?i)acc (\S+)"), r"(?i)acc (\S+)"),
        (re.compile(r"acc \s (\S+) # (a note)", re.I | re.X), r"(?ix)acc \s (\S+) # (a note)"),
    ],
)
def test_a_metric_pattern_is_stored_as_text_for_the_workers_engine(given, stored):
    assert Options().updated({"metrics": {"acc": given}}).metrics == {"acc": stored}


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
