import os
import re
import stat
import subprocess
import sys

import psutil
import pytest

from tasks_pkg import Cause, Pool
from tasks_pkg.local.server.program import find_server
from tasks_pkg.settings import Settings
from tests.support.cluster import MARKER, is_alive, jobyard, marked_processes
from tests.support.fakes.systemd import TMUX_PANE, pretend_systemd
from tests.support.inside import echo, held, until


def services(home):
    daemon = psutil.Process(int((home / "pool/steward.pid").read_text()))
    return {child.pid for child in daemon.children() if is_alive(child.pid)}


def test_two_first_uses_at_once_make_one_pool_in_a_long_home(embedded, monkeypatch, project):
    home = embedded / ("a very long name? " * 8)
    monkeypatch.setenv("JOBYARD_HOME", str(home))
    monkeypatch.setenv("PYTHONPATH", str(project.root))
    project.write({"workers.py": "raise SystemExit", "scheduler.py": "raise SystemExit"})
    code = "from tasks_pkg import Pool; print(Pool().submit(abs, -2).result())"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    users = [subprocess.Popen([sys.executable, "-c", code], **pipes) for _ in range(3)]
    printed, said = zip(*(user.communicate() for user in users), strict=True)
    assert printed == ("2\n",) * 3
    [line] = [line for line in "".join(said).splitlines() if "Waiting for" not in line]
    assert "Started a pool" in line
    assert len(services(home)) == 4
    assert stat.S_IMODE(Settings.load().socket.stat().st_mode) == 0o700
    assert not any(psutil.Process(pid).net_connections("inet") for pid in services(home))


def test_it_restarts_whatever_dies_and_keeps_jobs_through_down_and_up(embedded, gate):
    jobyard("up", "-Q", "default,extra", "-c", "1")
    pool = Pool()
    done = pool.run("""echo 1 > model; echo '{"acc": 1}'""")
    done.result()
    before = services(embedded)
    for pid in before:
        psutil.Process(pid).kill()
    until(lambda: len(services(embedded) - before) == 4)
    running, queued = Pool().submit(held, gate), pool.options(queue="extra").submit(echo, 3)
    gate.reached()
    assert "down` first" in jobyard("up", "-c", "5", code=2).stderr

    jobyard("down")
    assert marked_processes(os.environ[MARKER]) == []
    assert "not up" in jobyard("down").stderr
    gate.open()
    jobyard("up")
    assert (done.result(), running.result(), queued.result()) == ({"acc": 1}, 2, 3)
    assert running.attempts[0].cause is Cause.SHUTDOWN
    assert done.download("model").read_text() == "1\n"
    assert len(list(embedded.glob("files/*/*/*model"))) == 1


def test_a_killed_daemon_takes_its_services_along_and_the_next_use_starts_afresh(embedded):
    job = Pool().submit(echo, 1)
    job.wait()
    daemon = int((embedded / "pool/steward.pid").read_text())
    psutil.Process(daemon).kill()
    until(lambda: not is_alive(daemon))
    assert Pool().submit(echo, 2).result() == 2
    assert job.result() == 1


def test_a_server_that_cannot_start_is_an_error_with_its_last_words(embedded):
    (embedded / "pool/appendonlydir").mkdir(parents=True)
    for name in ("appendonlydir/appendonly.aof.manifest", "appendonly.aof"):  # Redis 7, and 6.2.
        (embedded / "pool" / name).write_text("damaged\n")
    assert re.search("manifest|Bad file format", jobyard("up", code=1).stderr)


def test_a_server_on_path_is_used_unless_it_is_too_old(tmp_path, monkeypatch):
    program = tmp_path / "redis-server"
    (tmp_path / "fetched").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    for version, used in (("7.0.15", True), ("6.0.16", False)):
        program.write_text(f"#!/bin/sh\necho Redis server v={version}\n")
        program.chmod(0o755)
        assert (find_server(tmp_path, pytest.fail) == program) == used


def test_a_worker_that_cannot_start_is_an_error_and_leaves_no_pool(embedded):
    embedded.mkdir()
    (embedded / "work").write_text("in the way")
    assert "worker.log ends" in jobyard("up", code=1).stderr
    until(lambda: not marked_processes(os.environ[MARKER]))


def test_a_service_that_cannot_be_started_again_is_named_by_the_doctor(embedded):
    pool = Pool()
    [worker] = pool.list_workers()
    log = embedded / "pool/worker.log"
    log.unlink()
    log.mkdir()
    psutil.Process(worker.pid).kill()
    until(lambda: pool.doctor("daemon")[0].verdict == "problem")
    assert "cannot start its worker: [Errno 21] Is a directory" in pool.doctor("daemon")[0].text
    log.rmdir()
    until(lambda: pool.doctor("daemon")[0].verdict == "ok")


def test_started_in_a_tmux_pane_it_gets_a_scope_that_outlives_a_killed_job(
    embedded, tmp_path, monkeypatch
):
    pretend_systemd(tmp_path / "systemd", monkeypatch, TMUX_PANE)
    flags = Pool().submit(lambda: os.environ["STAND_IN_SCOPE"]).result().split()
    assert {"--user", "--scope", "--property=OOMPolicy=continue"} <= set(flags)
