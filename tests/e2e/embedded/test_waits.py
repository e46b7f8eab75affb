"""Every wait for the embedded pool has a limit, or says what it waits for."""

import os
import shlex
import signal
import socket
import subprocess
import sys

import pytest

from tasks_pkg import JobyardError, Pool
from tasks_pkg.files.locks import locked
from tasks_pkg.local.server import program
from tests.support.cluster import BIN, jobyard
from tests.support.embedded import read_until
from tests.support.inside import echo


def on_second_machine(*args):
    """Run a command with the same files, but with another host name and other processes."""
    rename = shlex.join([sys.executable, "-c", "import socket; socket.sethostname('second')"])
    script = f"{rename} && exec {shlex.join([str(BIN / 'jobyard'), *args])}"
    command = ["unshare", "-r", "--uts", "--pid", "--kill-child", "--mount-proc", "sh", "-c"]
    done = subprocess.run([*command, script], capture_output=True, text=True, timeout=50)
    assert done.returncode == 1
    return done.stdout + done.stderr


def in_background(*args):
    return subprocess.Popen([BIN / "jobyard", *args], stderr=subprocess.PIPE, text=True)


def write_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def test_commands_on_a_second_machine_name_the_one_that_has_the_pool(embedded):
    pool = Pool()
    for command in ("down", "ls", "doctor"):
        assert f"runs on {socket.gethostname()}, which shares" in on_second_machine(command)
    assert pool.submit(echo, 1).result() == 1


def test_down_gives_up_on_a_pool_whose_machine_is_not_recorded(embedded):
    (embedded / "pool").mkdir(parents=True)
    with locked(embedded / "pool/alive.lock"):
        assert "If another machine" in jobyard("down", code=1).stderr


def test_a_command_says_that_it_waits_for_another(embedded):
    (embedded / "pool").mkdir(parents=True)
    (embedded / "pool/alive.lock").touch()
    with locked(embedded / "pool/turn.lock"):
        down = in_background("down")
        read_until(down.stderr, "Waiting for another command")
    assert "was not up" in down.communicate()[1]


def test_down_names_the_job_that_it_waits_for(embedded, gate):
    def ignore_stops():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        gate.wait()

    job = Pool().options(grace=80).submit(ignore_stops)
    gate.reached()
    with in_background("down") as down:
        line = read_until(down.stderr, job.id)
        gate.open()
        assert "is down" in down.stderr.read()
    assert "--now" in line


def test_a_server_that_never_gives_its_version_is_passed_over(tmp_path, monkeypatch):
    write_program(tmp_path / "valkey-server", "exec sleep 1000")
    working = write_program(tmp_path / "redis-server", "echo v=7.0.15")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.defpath}")
    monkeypatch.setattr(program, "_VERSION_TIMEOUT", 2)
    assert program.find_server(tmp_path, pytest.fail) == working


def test_a_fetch_that_never_ends_is_an_error(tmp_path, monkeypatch):
    python = write_program(tmp_path / "python", "exec /bin/sleep 1000")
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(program, "_FETCH_TIMEOUT", 0.1)
    with pytest.raises(JobyardError, match=r"Could not fetch Valkey \(it took over"):
        program.find_server(tmp_path, print)
