"""A long upload or download shows a bar on a terminal, and a short one shows nothing."""

import contextlib
import os
import pty
import subprocess

import pytest

from tests.support.cluster import BIN

SIZE = 2_500_000


@pytest.fixture
def on_terminal(cluster, proxy):
    """Runs a command with its stderr on a terminal, and returns what that showed."""

    def run(*args):
        ours, theirs = pty.openpty()
        env = cluster.env(JOBYARD_URL=proxy.url, TERM="xterm")
        with subprocess.Popen([BIN / "jobyard", *args], env=env, stderr=theirs) as process:
            os.close(theirs)
            shown = b""
            with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
                while text := terminal.read(4096):
                    shown += text
        assert process.returncode == 0, shown
        return shown.decode()

    return run


def test_a_long_upload_shows_a_bar(on_terminal, proxy, project):
    project.write({"data": os.urandom(SIZE)})
    proxy.rate = 1_500_000
    assert "Uploading" in on_terminal("run", "--", "true")


def test_a_short_upload_shows_nothing(on_terminal, project):
    project.write({"data": "little"})
    assert "Uploading" not in on_terminal("run", "--", "true")


def test_a_long_download_shows_a_bar(on_terminal, proxy, cluster):
    cluster.worker()
    job = cluster.pool.run(f"head -c {SIZE} /dev/zero > data")
    job.result()
    proxy.rate = 1_500_000
    assert "Downloading" in on_terminal("cp", f"{job.id}:data")
    assert os.path.getsize("data") == SIZE
