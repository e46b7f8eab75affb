from tasks_pkg.model.metrics import Curves, history
from tasks_pkg.model.values import limits


def test_a_long_history_thins_out_while_its_summary_stays_exact(monkeypatch):
    monkeypatch.setattr(limits, "FULL_HISTORY", 10)
    curves = Curves({}, None)
    for value in range(1005):
        curves.log(None, {"loss": -1 if value == 777 else value})
    [growth] = curves.take()
    steps = [point.step for point in history(growth.curve, growth.points)]
    assert steps == [*range(10), *range(10, 101, 10), *range(200, 1001, 100), 1004]
    assert growth.curve.metric == (-1, 1004, 1004)


def test_names_past_the_limit_are_dropped_and_that_is_known(monkeypatch):
    monkeypatch.setattr(limits, "METRIC_NAMES", 2)
    curves = Curves({}, None)
    curves.log(0, {"a": 1, "b": 2, "c": 3})
    assert (list(curves.curves), curves.overflowed) == (["a", "b"], True)
