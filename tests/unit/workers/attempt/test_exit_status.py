import signal

import pytest

from tasks_pkg.model.states import Cause
from workers.attempt.failure import exit_status
from workers.output.lines import LastLine
from workers.output.masking import Mask
from workers.output.stages import Stages


def last_line(text=b""):
    line = LastLine()
    line.feed(text)
    return line


@pytest.mark.parametrize(
    ("code", "stderr", "cause", "detail"),
    [
        (2, "", Cause.EXIT_CODE, "It exited with code 2."),
        (2, "no such flag", Cause.EXIT_CODE, "It exited with code 2: no such flag"),
        (-signal.SIGKILL, "", Cause.SIGNAL, "It was killed by SIGKILL."),
        (-40, "", Cause.SIGNAL, "It was killed by signal 40."),
        (None, "", Cause.LOST, "Its fork server process was killed, and the job with it."),
    ],
)
def test_an_exit_is_described(code, stderr, cause, detail):
    report = exit_status.exited(code, stderr)
    assert (report.cause, report.detail) == (cause, detail)


@pytest.mark.parametrize(("code", "expected"), [(-9, True), (137, True), (9, False), (None, False)])
def test_a_signal_is_recognised_also_through_a_shell(code, expected):
    assert exit_status.was_ended_by(signal.SIGKILL, code) is expected


@pytest.mark.parametrize(
    ("stdout", "view"),
    [(b'log\n{"a":1}\n\n', '{"a": 1}'), (b"{not json}\n", "null"), (b"[1]\n", "null")],
)
def test_a_commands_result_is_a_json_object_on_its_last_line(stdout, view):
    assert exit_status.command_result(last_line(stdout)).view == view


def test_an_exception_is_blamed_on_the_innermost_stage():
    stages = Stages(Mask([]))
    stages.enter("outer", 0)
    stages.enter("inner", 1)
    stages.leave("inner", 2, raised=True)
    stages.leave("outer", 3, raised=True)
    assert stages.blamed == "inner"
