"""These rules of the services need no pool."""

from datetime import timedelta

import pytest

from tasks_pkg import InvalidInput
from tasks_pkg.service.control import in_stop_order
from tasks_pkg.service.upkeep.cutoff import parse_age


def test_waiting_jobs_are_stopped_before_running_ones_and_the_newest_first():
    running = {1, 3}
    assert in_stop_order([1, 2, 3, 4], lambda job: job in running) == [4, 2, 3, 1]


@pytest.mark.parametrize(
    ("age", "seconds"), [(0, 0), ("0", 0), ("2m ", 120), (timedelta(hours=1), 3600)]
)
def test_an_age_is_zero_or_has_a_unit(age, seconds):
    assert parse_age(age, "older_than") == seconds


@pytest.mark.parametrize("age", [30, 30.0, "30", "1e3"])
def test_an_age_without_a_unit_is_refused(age):
    with pytest.raises(InvalidInput, match="needs a unit"):
        parse_age(age, "older_than")
