"""A function's exception reaches its caller as it was raised."""

import dataclasses
import errno
import subprocess
import threading

import pytest

from tasks_pkg import JobFailed


def own_exceptions():
    class Keywords(Exception):
        def __init__(self, a, *, b):
            super().__init__(a)
            self.b = b

    class Formats(ValueError):
        def __init__(self, step):
            super().__init__(f"diverged at step {step}")

    class OwnNew(Exception):
        def __new__(cls, a, b):
            return super().__new__(cls)

        def __init__(self, a, b):
            super().__init__(a + b)

    class NoData(FileNotFoundError):
        def __init__(self, path):
            super().__init__(errno.ENOENT, "No data", path)

    @dataclasses.dataclass
    class Fields(Exception):
        step: int

    @dataclasses.dataclass(frozen=True)
    class Frozen(Exception):
        step: int

    return [
        lambda: Frozen(3),
        lambda: Keywords(1, b=2),
        lambda: Formats(7),
        lambda: OwnNew(1, 2),
        lambda: NoData("a.csv"),
        lambda: Fields(step=3),
        lambda: ExceptionGroup("two", [Keywords(1, b=2), KeyError(1)]),
        lambda: subprocess.CalledProcessError(returncode=2, cmd="x"),
        lambda: OSError(errno.EXDEV, "Cross-device link", "a", None, "b"),
        lambda: UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad byte"),
        lambda: SyntaxError("bad", ("a.py", 1, 2, "x y")),
        lambda: SystemExit(3),
    ]


def described(error):
    inner = [described(member) for member in getattr(error, "exceptions", ())]
    slots = [getattr(error, name, None) for name in ("errno", "filename", "lineno", "code")]
    return type(error), str(error), vars(error), slots, inner


def cause_of(job):
    with pytest.raises(JobFailed) as failure:
        job.result()
    return failure.value.__cause__


def test_an_exception_keeps_its_type_and_attributes_whether_raised_or_returned(pool):
    def throw(make):
        raise make()

    for make in own_exceptions():
        assert described(cause_of(pool.submit(throw, make))) == described(make())
        assert described(pool.submit(make).result()) == described(make())


def test_a_part_that_cannot_be_pickled_becomes_text(pool):
    def throw():
        error = ValueError("busy", threading.Lock())
        error.lock, error.step = threading.Lock(), 3
        raise error

    error = cause_of(pool.submit(throw))
    assert (type(error), error.args[0], error.step) == (ValueError, "busy", 3)
    assert "_thread.lock object" in error.lock
