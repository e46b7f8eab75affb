import itertools
import socket
import time
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from tasks_pkg.model.options import Options
from tasks_pkg.model.states import Cause
from workers.attempt import process_monitor
from workers.stop_token import StopToken


def first_signal(stop_token):
    """Watch a job that ends at its first signal, and return which one that was."""
    near, far = socket.socketpair()
    process = Mock(
        fileno=near.fileno,
        pids=lambda _: [],
        terminate=lambda: far.send(b"terminate"),
        kill=lambda: far.send(b"kill"),
    )
    with near, far:
        monitor = process_monitor.ProcessMonitor(
            process, Mock(), Mock(), Mock(), stop_token, workspace_top="/", attached=False
        )
        monitor.run(Options(), one_stream=True)
        return near.recv(64).decode()


@pytest.mark.parametrize("reading", [0, 1])
def test_a_kill_that_comes_just_after_a_look_at_the_clock_gives_no_grace(monkeypatch, reading):
    readings = itertools.count()

    def clock():
        now = time.monotonic()
        if next(readings) == reading:
            stop_token.supersede()
        return now

    monkeypatch.setattr(process_monitor, "time", SimpleNamespace(monotonic=clock))
    with StopToken() as stop_token:
        assert first_signal(stop_token) == "kill"


@pytest.mark.parametrize(("seconds_later", "signal"), [(9, "terminate"), (10, "kill")])
def test_a_job_is_killed_only_when_its_whole_grace_has_passed(monkeypatch, seconds_later, signal):
    with StopToken() as stop_token:
        monkeypatch.setattr("workers.stop_token.time", SimpleNamespace(monotonic=lambda: 0))
        stop_token.stop(Cause.STOPPED, grace=10)
        monkeypatch.setattr(
            process_monitor, "time", SimpleNamespace(monotonic=lambda: seconds_later)
        )
        assert first_signal(stop_token) == signal
