import math
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks_pkg.curves.collector import Curves
from tasks_pkg.curves.history import History, Packed
from tasks_pkg.curves.thinning import FEWEST_POINTS, kept_indexes
from tasks_pkg.model.metrics import Series, TimedSample
from tasks_pkg.model.values import limits


def collect(values, sent_every):
    """Log values as a job would, and return the curve and the history that a store then has."""
    curves, stored = Curves({}, None), Packed()
    for number, value in enumerate(values, 1):
        curves.log(None, {"loss": value})
        if number % sent_every == 0 or number == len(values):
            [delta] = curves.take()
            stored = stored.between(0, delta.start).followed_by(delta.packed)
    assert stored.length == delta.curve.kept
    return delta.curve, History.unpack(stored).with_last_value(delta.curve)


@pytest.mark.parametrize("sent_every", [1, 7, 10_000])
def test_a_long_history_thins_out_and_keeps_its_spikes(monkeypatch, sent_every):
    monkeypatch.setattr(limits, "FULL_HISTORY", 10)
    odd = {33: 5000, 57: math.nan, 777: -1}
    curve, history = collect([odd.get(step, step) for step in range(1005)], sent_every)
    kept = dict(history.samples())
    assert list(kept)[:13] == [*range(10), 10, 29, 30]
    assert (kept[33], math.isnan(kept[57]), kept[777], kept[1004]) == (5000, True, -1, 1004)
    assert len(history) < 35
    assert curve.metric == (-1, 5000, 1004)


@given(st.lists(st.floats(), max_size=200), st.integers(FEWEST_POINTS, 50))
def test_thinning_keeps_the_ends_the_finite_extremes_a_nan_and_an_infinity(values, most):
    indexes = list(kept_indexes(values, most))
    assert len(indexes) <= most
    assert all(earlier < later for earlier, later in pairwise(indexes))
    assert not values or (indexes[0], indexes[-1]) == (0, len(values) - 1)
    kept = [values[index] for index in indexes]
    assert any(map(math.isnan, kept)) == any(map(math.isnan, values))
    assert any(map(math.isinf, kept)) == any(map(math.isinf, values))
    if numbers := list(filter(math.isfinite, values)):
        assert {min(numbers), max(numbers)} <= set(kept)


def test_thinning_keeps_every_spike_that_has_a_bucket_to_itself():
    spikes = {1234: 9.0, 40_001: -9.0, 70_707: math.nan, 90_003: 4.0}
    values = [spikes.get(step, math.sin(step)) for step in range(100_000)]
    assert set(spikes) <= set(kept_indexes(values, 30))


def test_a_point_has_its_loggers_time_or_else_the_time_at_which_it_came():
    curves = Curves({}, None, clock=lambda: 50.0)
    samples = [TimedSample(0, 1, 20.0), TimedSample(1, 2, None)]
    curves.log_series("loss", Series("tensorboard", "logs", "loss", 0), samples)
    [delta] = curves.take()
    assert History.unpack(delta.packed).timed_samples() == [(0, 1, 20), (1, 2, 50)]


def test_names_past_the_limit_are_dropped_and_that_is_known(monkeypatch):
    monkeypatch.setattr(limits, "METRIC_NAMES", 2)
    curves = Curves({}, None)
    curves.log(0, {"a": 1, "b": 2, "c": 3})
    assert (list(curves.curves), curves.overflowed) == (["a", "b"], True)
