import math

import pytest

from tasks_pkg.curves.bands import band_of
from tasks_pkg.curves.history import History


def history(points):
    return History(list(points), list(points.values()), [0] * len(points))


def test_runs_with_other_steps_are_joined_and_count_only_while_they_last():
    band = band_of([history({0: 0, 2: 4, 3: 5}), history({0: 2, 1: 4, 2: 2})], most=100)
    assert list(zip(*band, strict=True)) == [(0, 0, 1, 2), (1, 2, 3, 4), (2, 2, 3, 4), (3, 5, 5, 5)]


def test_a_thinned_band_has_each_runs_spike_at_its_full_height():
    flat = dict.fromkeys(range(5000), 1)
    band = band_of([history(flat | {777: 50}), history(flat | {4001: -9, 9: math.nan})], most=20)
    assert len(band.steps) <= 20
    assert (band.highs[777 // 250], band.lows[4001 // 250]) == (50, -9)
    assert band.steps[777 // 250] == pytest.approx(777, abs=125)


def test_the_mean_of_skewed_values_is_not_that_of_their_extremes():
    skewed = history({step: 0 if step % 10 else 10 for step in range(5000)})
    assert band_of([skewed, skewed], most=20).means == pytest.approx([1] * 20)


def test_runs_with_no_finite_value_give_an_empty_band():
    assert band_of([history({0: math.nan})] * 2, most=20).steps == []
