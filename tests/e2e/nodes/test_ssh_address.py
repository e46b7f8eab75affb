"""A client with an `ssh://` address, whose pool is on a machine that hides its files from it."""

import contextlib
import os
import re
import shlex
import socket
import subprocess
import sys

import psutil
import pytest

from tasks_pkg import Pool, PoolUnreachable
from tasks_pkg.model.places.address import Address
from tasks_pkg.model.values.units import MB
from tasks_pkg.network import tunnel
from tests.support.cluster import BIN, REPOSITORY, jobyard, server_program
from tests.support.inside import Gate, until
from tests.support.nodes.machines import Network
from tests.support.programs import free_port
from tests.support.web.dashboard import Dashboard


@pytest.fixture
def network(tmp_path, monkeypatch):
    with contextlib.closing(Network(tmp_path / "network")) as made:
        monkeypatch.setenv("JOBYARD_SSH", made.ssh)
        monkeypatch.setenv("JOBYARD_URL", "ssh://desk")
        yield made


@pytest.fixture
def desk(network):
    """A workstation whose Jobyard is on no login's PATH, and whose login prints a greeting."""
    greets = 'ForceCommand echo Welcome; eval "$SSH_ORIGINAL_COMMAND"'
    machine = network.machine("desk", sees=[REPOSITORY, sys.prefix], settings=greets)
    machine.jobyard = lambda words: machine.run(
        f"PATH={server_program().parent}:$PATH {BIN}/jobyard {words}"
    )
    assert machine.jobyard("up -c 2").returncode == 0
    return machine


@pytest.mark.parametrize("system", ["linux", "darwin", "win32"])
@pytest.mark.long
def test_a_laptop_submits_watches_and_fetches(cluster, network, desk, project, monkeypatch, system):
    laptop = {"JOBYARD_URL": "ssh://desk", "JOBYARD_SSH": network.ssh}
    if system != "linux":
        disguise = REPOSITORY / "tests/support/other_systems"
        laptop |= {"TEST_SYSTEM": system, "PYTHONPATH": str(disguise)}
        assert "needs Linux" in jobyard("add", "gpu1", env=laptop, code=2).stderr
    for name, value in laptop.items():
        monkeypatch.setenv(name, value)
    project.write({"data.bin": os.urandom(3 * MB)})
    done = jobyard("run", "--wait", "--", "sh", "-c", "hostname; cp data.bin out.bin")
    job, host = done.stdout.split()
    assert host == "desk"
    jobyard("cp", f"{job}:out.bin", ".")
    assert (project.root / "out.bin").read_bytes() == (project.root / "data.bin").read_bytes()
    assert list(desk.home.glob(".local/share/jobyard/files/blobs/*/*"))
    assert "warning" not in jobyard("doctor").stdout

    dashboard = Dashboard(cluster, **laptop)
    assert dashboard.get(f"/jobs/{job}")["status"] == "completed"
    dashboard.stop()

    assert desk.jobyard("down").returncode == 0
    assert job in jobyard("ls").stdout
    jobyard("rm", job)
    assert not list(desk.home.glob(f".local/share/jobyard/files/{job}"))
    until(lambda: "tunnel" not in desk.run("ls /tmp").stdout)


@pytest.mark.parametrize("has_socket_files", [True, False])
@pytest.mark.long
def test_a_waiting_program_outlives_a_dropped_link(desk, network, monkeypatch, has_socket_files):
    if not has_socket_files:
        monkeypatch.setattr(tunnel, "_FITS_SSH", re.compile("never"))
    gate, pool = Gate(network.shared / "gate"), Pool()
    job = pool.run(f"{gate.until_open}; echo done > out")
    for drop in (desk.link.cut, desk.link.go_dark):
        drop()
        with pytest.raises(PoolUnreachable):
            pool.get_job(job.id)
        desk.link.restore()
        until(lambda: _answers(pool))
    desk.link.cut()
    desk.link.restore()
    gate.open()
    assert job.wait()
    assert job.download("out").read_text() == "done\n"

    session = pool._connection.store.client.tunnel._session
    if not has_socket_files:
        with socket.create_connection(("127.0.0.1", session._ends["pool.sock"])) as stranger:
            stranger.sendall(b"PING\r\n" * 20)
            with contextlib.suppress(ConnectionResetError):
                assert stranger.recv(10) == b""
    session.close()


def _answers(pool):
    with contextlib.suppress(PoolUnreachable):
        return pool.list_workers()


def test_a_pool_in_another_home_is_named_by_its_path_and_needs_no_password(desk):
    home = "JOBYARD_HOME='/home/ada/my pool'"
    start = f"{home} PATH={server_program().parent}:$PATH {BIN}/jobyard up -Q other"
    assert desk.run(f"{start} --listen 127.0.0.1:{free_port()}").returncode == 0
    for url in ("ssh://ada@desk/home/ada/my pool", "ssh://desk/~/my%20pool/"):
        assert "other" in jobyard("workers", env={"JOBYARD_URL": url}).stdout


def test_what_keeps_a_client_out_is_named_in_one_line(network):
    bare = network.machine("bare")
    network.name("stranger", bare.port, key=network.new_key("other"))
    strict = network.machine(
        "strict", sees=[REPOSITORY, sys.prefix], settings="AllowStreamLocalForwarding no"
    )
    strict.run(f"PATH={server_program().parent}:$PATH {BIN}/jobyard up")
    causes = {
        "bare": "Run jobyard up there",
        "stranger": "ssh-copy-id stranger",
        "strict": "AllowStreamLocalForwarding",
    }
    for host, cause in causes.items():
        [line] = jobyard("ls", env={"JOBYARD_URL": f"ssh://{host}"}, code=1).stderr.splitlines()
        assert cause in line
    assert "jobyard add" in jobyard("worker", code=2).stderr


@pytest.mark.parametrize(
    ("url", "destination", "port", "home"),
    [
        ("ssh://desk", "desk", None, ""),
        (" ssh://ada@desk.lab:2222/ ", "ada@desk.lab", 2222, ""),
        ("ssh://ada@lab.org@[::1]/srv/pool", "ada@lab.org@::1", None, "/srv/pool"),
    ],
)
def test_an_address_names_an_account(url, destination, port, home):
    address = Address.parse(url)
    assert (*address.ssh, address.ssh_home) == (destination, port, home)
    assert not address.has_password


def test_commands_leave_nothing_on_a_connection_that_they_share(desk, network, tmp_path_factory):
    control = tmp_path_factory.mktemp("c") / "c"
    network.name("shared", desk.port, more=f"ControlPath {control}")
    with subprocess.Popen([*shlex.split(network.ssh), "-MN", "shared"]) as master:
        try:
            until(control.exists)
            ssh = psutil.Process(master.pid)
            before = ssh.num_fds()
            jobyard("ls", env={"JOBYARD_URL": "ssh://shared"})
            until(lambda: ssh.num_fds() == before)

            pool = Pool("ssh://shared")
            ours = pool._connection.store.client.tunnel
            ours._session._process.terminate()
            ours._session._process.wait()
            until(lambda: _answers(Pool("ssh://shared")))
            ours._session.close()
        finally:
            master.terminate()


def test_a_background_thread_may_log_in_for_as_long_as_the_program_works(desk):
    program = """
import threading
from tasks_pkg import Pool
from tasks_pkg.files.parallel import in_background

def work():
    threading.main_thread().join()
    print(len(in_background(lambda: Pool().list_workers()).result()))

threading.Thread(target=work).start()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1\n"
