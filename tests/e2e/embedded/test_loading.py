"""The embedded pool's server may take any time to load its data."""

import os
import re
import subprocess
import time

import pytest

from tasks_pkg import Pool
from tasks_pkg.local.control.embedded import EmbeddedPool
from tasks_pkg.settings import Settings
from tests.support.cluster import BIN, jobyard, server_program
from tests.support.embedded import read_until, server_client
from tests.support.inside import echo


@pytest.fixture
def slow_to_load(embedded, tmp_path, monkeypatch):
    """A pool whose server needs minutes to load. Calling the result lets it finish at once."""
    program = tmp_path / "bin/valkey-server"
    program.parent.mkdir()
    delay = '[ "$1" = --version ] || set -- "$@" --key-load-delay 300'
    program.write_text(f'#!/bin/sh\n{delay}\nexec {server_program()} "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    (embedded / "pool").mkdir(parents=True)
    (embedded / "pool/appendonly.aof").write_bytes(b"*2\r\n$3\r\nDEL\r\n$1\r\nx\r\n" * 300_000)

    def hurry():
        with server_client() as client:
            client.config_set("key-load-delay", 0)

    return hurry


def test_a_start_shows_progress_and_outwaits_its_own_time_limit(slow_to_load, monkeypatch):
    said, clock = [], time.monotonic

    def let_an_hour_pass_and_then_hurry(text):
        if "loading" in text:
            said.append(text)
            monkeypatch.setattr(time, "monotonic", lambda: clock() + 3600)
            if len(said) > 1:
                slow_to_load()

    assert EmbeddedPool(Settings.load(), let_an_hour_pass_and_then_hurry).start()
    assert re.search(r"loading its data: \d+% of 6(\.0)? MB", said[0])
    assert Pool().submit(echo, 1).result() == 1


def test_down_does_not_wait_for_the_end_of_the_loading(slow_to_load):
    with subprocess.Popen([BIN / "jobyard", "up"], stderr=subprocess.PIPE, text=True) as up:
        read_until(up.stderr, "loading its data")
        assert "is down" in jobyard("down").stderr
        assert "did not start" in up.stderr.read()
