from tasks_pkg.curves.history import History


def test_a_window_has_its_points_and_one_beyond_each_edge():
    history = History(range(10), range(10, 20), [0] * 10)
    assert list(history.around(3, 5).values) == [12, 13, 14, 15, 16]
    assert list(history.around(3.2, 3.4).steps) == [3, 4]
    assert list(history.around(-9, 0).steps) == [0, 1]


def test_a_window_has_both_passes_over_steps_that_were_repeated_in_their_order():
    history = History([0, 1, 2, 3, 4, 2, 3, 4], [0, 0, 0, 7, 0, 0, 9, 0], [0] * 8)
    assert list(history.around(3, 3).values) == [0, 7, 0, 0, 9, 0]


def test_over_time_counts_from_the_first_point_that_has_a_time():
    timed = History([0, 1, 2], [5, 6, 7], [0, 1000, 1002.5]).over_time()
    assert (list(timed.steps), list(timed.values)) == ([0, 2.5], [6, 7])
    assert not History([0], [5], [0]).over_time()
