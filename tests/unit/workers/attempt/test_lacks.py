import pytest

from tasks_pkg.runtime.wire.protocol import Report
from workers.attempt.failure.lacks import lack_in

FOLDER = "/work/7"


@pytest.mark.parametrize(
    ("last_line", "lack"),
    [
        ("ModuleNotFoundError: No module named 'a.b'", "it lacks the module a.b"),
        ("x: libcuda.so.1: cannot open shared object file", "it lacks the library libcuda.so.1"),
        ("/bin/sh: 1: ffmpeg: not found", "it lacks the program ffmpeg"),
        ("/bin/sh: 1: cd: can't cd to /no/such/data", "it lacks /no/such/data"),
        ("cat: /no/such/data: No such file or directory", "it lacks /no/such/data"),
        ("cat: relative/data: No such file or directory", None),
        (f"cat: {FOLDER}/top/data: No such file or directory", None),
        (f"ImportError: cannot import name 'f' from 'lab' ({FOLDER}/top/lab.py)", None),
        ("ValueError: the loss is NaN", None),
    ],
)
def test_a_lack_is_read_from_a_commands_last_line(last_line, lack):
    report = Report("exit_code", f"It exited with code 1: {last_line}")
    assert lack_in(report, last_line, FOLDER) == lack


def test_an_import_error_is_found_above_a_wrappers_footer():
    log = "ModuleNotFoundError: No module named 'jax'\n\nSet FULL_ERROR=1 for more."
    report = Report("exit_code", "It exited with code 1: Set FULL_ERROR=1 for more.")
    assert lack_in(report, log, FOLDER) == "it lacks the module jax"


def test_an_import_error_that_the_job_survived_is_not_blamed():
    log = "ImportError: no plots\nValueError: the loss is NaN"
    report = Report("exit_code", "It exited with code 1: ValueError: the loss is NaN")
    assert lack_in(report, log, FOLDER) is None
