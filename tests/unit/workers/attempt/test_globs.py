import pytest

from workers.attempt.tracing import globs

PATHS = ["a.csv", "b.txt", "data/c.csv", "data/deep/d.csv"]


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        ("*.csv", ["a.csv"]),
        ("[ab].*", ["a.csv", "b.txt"]),
        ("data/*", ["data/c.csv"]),
        ("*/*/?.csv", ["data/deep/d.csv"]),
        ("**/*.csv", ["a.csv", "data/c.csv", "data/deep/d.csv"]),
        ("**/a.csv", ["a.csv"]),
    ],
)
def test_a_pattern_matches_as_a_glob_does(pattern, matched):
    assert list(globs.matches([pattern], PATHS)) == matched


def test_patterns_are_not_tried_on_paths_that_start_or_end_otherwise(monkeypatch):
    tried = []
    monkeypatch.setattr(globs, "fnmatchcase", lambda *pair: tried.append(pair))
    patterns = [form.format(number) for number in range(100) for form in ("s{}/*", "*-{}.png")]
    assert list(globs.matches(patterns, [f"slurm-{number}.out" for number in range(500)])) == []
    assert tried == []
