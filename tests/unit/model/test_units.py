from datetime import timedelta

import pytest

from tasks_pkg import InvalidInput
from tasks_pkg.model.values.units import parse_duration, parse_size, show_duration


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        (5, 5),
        ("90s", 90),
        ("2H", 7200),
        (" 1h 30min", 5400),
        (".5", 0.5),
        (timedelta(days=1), 86400),
    ],
)
def test_durations(value, seconds):
    assert parse_duration(value, "timeout") == seconds


@pytest.mark.parametrize("value", ["", "soon", "5x", "1h30", -1, True, float("nan"), "1e999", [1]])
def test_what_is_no_duration_is_refused_by_name(value):
    with pytest.raises(InvalidInput, match=r"timeout=.* is not a duration"):
        parse_duration(value, "timeout")


@pytest.mark.parametrize(
    ("value", "size"),
    [(7, 7), ("2GB", 2 * 10**9), ("2g", 2 * 10**9), ("512 MiB", 2**29), ("1.5kb", 1500)],
)
def test_sizes(value, size):
    assert parse_size(value, "memory") == size


@pytest.mark.parametrize("value", ["2 gigs", "GB", -1, False, "1,5GB"])
def test_what_is_no_size_is_refused_by_name(value):
    with pytest.raises(InvalidInput, match=r"memory=.* is not a size"):
        parse_size(value, "memory")


def test_durations_are_shown_in_their_two_largest_units():
    shown = [show_duration(seconds) for seconds in (0.24, 30, 59.99, 3599, 3660, 90000)]
    assert shown == ["0.2s", "30s", "1m00s", "59m59s", "1h01m", "1d01h"]
