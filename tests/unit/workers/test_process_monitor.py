import itertools
import socket
import time
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from tasks_pkg.model.options import Options
from tasks_pkg.model.states import Cause
from tasks_pkg.runtime import protocol
from workers.attempt import process_monitor
from workers.attempt.stop_token import StopToken


@pytest.mark.parametrize("reading", [0, 1])
def test_a_kill_that_comes_just_after_a_look_at_the_clock_gives_no_grace(monkeypatch, reading):
    near, far = socket.socketpair()
    readings = itertools.count()

    def clock():
        now = time.monotonic()
        if next(readings) == reading:
            stop_token.supersede()
        return now

    monkeypatch.setattr(process_monitor, "time", SimpleNamespace(monotonic=clock))
    fork_server = Mock(fileno=near.fileno, order=Mock(side_effect=far.send))
    with near, far, StopToken() as stop_token:
        watching = process_monitor.ProcessMonitor(
            fork_server, Mock(), Mock(), stop_token, attached=False
        )
        watching.run(None, Options(), one_stream=True)
        assert near.recv(64) == protocol.KILL


@pytest.mark.parametrize(("seconds_later", "order"), [(9, protocol.TERM), (10, protocol.KILL)])
def test_a_job_is_killed_only_when_its_whole_grace_has_passed(monkeypatch, seconds_later, order):
    near, far = socket.socketpair()
    fork_server = Mock(fileno=near.fileno, order=Mock(side_effect=far.send))
    with near, far, StopToken() as stop_token:
        monkeypatch.setattr("workers.attempt.stop_token.time", SimpleNamespace(monotonic=lambda: 0))
        stop_token.stop(Cause.STOPPED, grace=10)
        monkeypatch.setattr(
            process_monitor, "time", SimpleNamespace(monotonic=lambda: seconds_later)
        )
        watching = process_monitor.ProcessMonitor(
            fork_server, Mock(), Mock(), stop_token, attached=False
        )
        watching.run(None, Options(), one_stream=True)
        assert near.recv(64) == order
