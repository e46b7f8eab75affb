"""A real server with real workers and monitors, all in one temporary folder."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from unittest import mock

import psutil
import redis
from celery import Celery

from tasks_pkg import Pool
from tasks_pkg.local.server.program import find_server, server_command
from tasks_pkg.model.places.address import Address
from tasks_pkg.store import Store
from tasks_pkg.store.connection.client import RedisClient
from tasks_pkg.store.workers.registry import Lease
from tests.support.inside import until
from tests.support.store.invariants import check_store

REPOSITORY = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
MARKER = "TEST_CLUSTER"
TORCHRUN = """unshare -rn sh -c 'ip link set lo up && exec torchrun "$@"' sh"""
"""It listens on every interface, so it gets a network with only loopback."""

LONG_LEASE = 20
SHORT_LEASE = 5
"""For tests in which a lease must really run out. A busy machine can miss a shorter one."""


@cache
def server_program():
    return find_server(REPOSITORY / ".cache" / "server", print)


def clean_env():
    dropped = ("JOBYARD_", "CELERY_", "PYTHON", "PYTEST_")
    return {name: value for name, value in os.environ.items() if not name.startswith(dropped)}


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def marked_processes(marker):
    """The processes that descend from one which was given this marker."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(MARKER) == marker and process.pid != os.getpid():
                found.append(process)
    return found


def jobyard(*args, env=None, stdin="", code=0, timeout=90):
    done = subprocess.run(
        [BIN / "jobyard", *map(str, args)],
        env=os.environ | (env or {}),
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == code, done.stdout + done.stderr
    assert not _has_crashed(done), f"jobyard crashed:\n{done.stderr}"
    return done


def _has_crashed(done):
    """Tell a traceback of the command's own from that of a failed job, which it may quote.

    Both come with exit code 1. The command's own starts in its script, or in one of its threads.
    """
    if done.returncode != 1:
        return "Traceback" in done.stderr
    signs = (f'  File "{BIN / "jobyard"}"', "Exception in thread", "Exception ignored")
    return any(line.startswith(signs) for line in done.stderr.splitlines())


class Cluster:
    def __init__(self, lease=LONG_LEASE, period=0.2, fsync=None, program=None):
        """Without `fsync`, the server syncs its file as the embedded pool's does."""
        # Not under pytest's own folders, whose paths are too long for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="jy-"))
        self.socket = self.folder / "redis.sock"
        self.url = f"redis+socket://{self.socket}"
        self.lease, self.period = lease, period
        self._program = program or server_program()
        self._server_flags = ["--appendfsync", fsync] if fsync else []
        # The default timeout, 5 s, would cut short a blocking read.
        self.redis = redis.Redis(unix_socket_path=str(self.socket), retry=None, socket_timeout=90)
        self.store = Store(RedisClient(Address.parse(self.url)))
        self._processes = []
        self.start_server()
        self.pool = Pool(self.url)

    def pool_of(self, owner):
        with mock.patch.dict(os.environ, JOBYARD_USER=owner):
            return Pool(self.url)

    def env(self, **more):
        return clean_env() | {
            MARKER: str(self.folder),
            "JOBYARD_URL": self.url,
            "JOBYARD_HOME": str(self.folder / "home"),
            "JOBYARD_LEASE": str(self.lease),
            "JOBYARD_MONITOR_PERIOD": str(self.period),
            **{name: str(value) for name, value in more.items()},
        }

    def spawn(self, command, name, cwd=None, **env):
        log = self.folder / f"{name}.log"
        with open(log, "ab") as file:
            process = subprocess.Popen(
                list(map(str, command)),
                env=self.env(**env),
                cwd=cwd or self.folder,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        process.name, process.log = name, log
        self._processes.append(process)
        return process

    def start_server(self):
        command = server_command(self._program, self.folder, self.socket)
        self.server = self.spawn([*command, *self._server_flags], "redis")
        until(self._answers, what="the server")

    def kill_server(self):
        self.server.kill()
        self.server.wait()

    def worker(self, queues="default", slots=1, *, wait=True, flags=(), prefix=(), **env):
        """A worker with a home of its own, as on another node."""
        name = f"w{len(self._processes)}@test"
        command = [BIN / "celery", *flags, "-A", "workers", "worker", "-Q", queues, "-c", slots]
        env = {"JOBYARD_HOME": self.folder / name} | env
        process = self.spawn([*prefix, *command, "-n", name, "-l", "INFO"], name, **env)
        process.home = Path(env["JOBYARD_HOME"])
        if wait:
            until(lambda: name in [worker.name for worker in self.pool.list_workers()], what=name)
        return process

    def monitor(self, *, wait=True, cwd=None, **env):
        name = f"monitor{len(self._processes)}"
        process = self.spawn([BIN / "celery", "-A", "scheduler", "beat"], name, cwd, **env)
        if wait:
            self.await_rounds(1)
        return process

    def await_rounds(self, count):
        def number():
            return int(self.redis.hget("jobyard:round", "number") or 0)

        goal = number() + count
        until(lambda: number() >= goal, what="rounds")

    def await_leases(self, count):
        """Let that many leases go by on Redis's clock, with a monitor at work throughout."""
        self.await_rounds(round(count * self.lease / self.period))

    def listing_of(self, process):
        [worker] = [worker for worker in self.pool.list_workers() if worker.name == process.name]
        return worker

    def await_heartbeats(self, process, count):
        """Wait until a worker has asked for its orders that many more times."""
        worker = self.listing_of(process)

        def listed_until():
            return self.redis.zscore("jobyard:workers", worker.id)

        for _ in range(count):
            before = listed_until()
            until(lambda before=before: listed_until() != before, what="a heartbeat")

    def freeze_idle(self, worker):
        """Freeze a worker, and end its request for a ticket, which it would otherwise hold."""
        worker.send_signal(signal.SIGSTOP)
        until(lambda: psutil.Process(worker.pid).status() == psutil.STATUS_STOPPED)
        self.redis.ping()  # The server has now read whatever the worker sent.
        for client in self.redis.client_list():
            if client["cmd"] == "brpop":  # The other workers ask again.
                self.redis.client_unblock(client["id"])

    def expire_lease(self, job, process):
        """Cut short the lease of a dead or frozen worker, and wait for a monitor to notice.

        A test can then have long leases, which a busy machine does not lose by accident.
        """
        worker = self.listing_of(process)
        attempt = next(attempt for attempt in job.attempts if attempt.worker == worker.name)
        leases = [Lease(job.id, attempt.token, process_alive=True)]

        def has_ended():
            # A lease must have run out before the monitor's round began, so it ends in the past.
            # It is repeated, because a monitor renews every lease after a gap in its rounds.
            self.store.workers.heartbeat(worker, -5, leases)
            return job.attempts[attempt.number - 1].ended

        until(has_ended, what="the attempt to be lost")

    def celery(self):
        """A plain Celery app, which knows nothing of Jobyard."""
        return Celery(broker=self.url, backend=self.url, set_as_current=False)

    def check(self):
        check_store(self.redis)

    def logs(self):
        logs = sorted(self.folder.glob("*.log"))
        return "\n".join(
            f"--- {log.name}\n{log.read_text(errors='replace')[-3000:]}" for log in logs
        )

    def close(self):
        """Kill what this cluster started, and require that all of its descendants go too."""
        try:
            for process in reversed(self._processes):
                process.send_signal(signal.SIGKILL)
                process.wait()
            until(lambda: not marked_processes(str(self.folder)), what="no process to be left")
        finally:
            self.redis.close()
            shutil.rmtree(self.folder, ignore_errors=True)

    def _answers(self):
        assert self.server.poll() is None, self.server.log.read_text()
        with contextlib.suppress(redis.ConnectionError):
            return self.redis.ping()
