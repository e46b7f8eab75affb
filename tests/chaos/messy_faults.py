"""The chaos run's faults that kill nothing: full disks, hangs, silence, pauses and fan-outs."""

import contextlib
import time
from pathlib import Path

import fsspec
import psutil

from tests.chaos.jobs import work
from tests.chaos.store.hanging_store import HangingFileSystem
from tests.support.cluster import marked_processes
from tests.support.nodes.faults import fill_disk, worker_on_small_disk
from tests.support.nodes.proxy import Proxy

PARENT = "parent of a fan-out"
MESSY_FAULTS = [
    "fill_disk",
    "hang_file_store",
    "silence_connections",
    "pause_machine",
    "fill_redis",
    "fan_out",
]


class MessyFaults:
    """Starts workers on which these faults can be inflicted, and inflicts them."""

    def __init__(self, chaos):
        self.chaos, self.cluster, self.choose = chaos, chaos.cluster, chaos.choose
        self.proxy = Proxy(self.cluster.folder / "proxy.sock", self.cluster.socket)
        self.store = self.cluster.folder / "store"
        fsspec.register_implementation("hanging", HangingFileSystem, clobber=True)
        self.lasting = {}
        """The files that keep a fault going, each with the time at which to remove it."""

    def new_worker(self):
        """Start a worker with a disk of its own. Half of them reach Redis through the proxy."""
        switches = self.cluster.folder / f"switches-{self.choose.getrandbits(64):x}"
        switches.mkdir()
        worker = worker_on_small_disk(
            self.cluster,
            size="16m",
            slots=3,
            wait=False,
            PYTHONPATH=Path(__file__).with_name("store"),
            HANGING_STORE=switches,
            JOBYARD_FILES=f"hanging://{self.store}",
            JOBYARD_URL=self.choose.choice([self.cluster.url, self.proxy.url]),
        )
        worker.switches = switches
        return worker

    def end_those_due(self):
        for path, until in list(self.lasting.items()):
            if until < time.monotonic():
                del self.lasting[path]
                with contextlib.suppress(OSError):  # A disk goes with its worker.
                    path.unlink()

    def fill_disk(self):
        if worker := self._listed_worker():
            self._keep_for(fill_disk(worker), leases=self.choose.choice([1, 3]))

    def hang_file_store(self):
        """Hang it for one worker, or for all."""
        workers = self.chaos.workers
        for worker in self.choose.choice([workers, [self.choose.choice(workers)]]):
            (worker.switches / "HANG").touch()
            self._keep_for(worker.switches / "HANG", leases=self.choose.choice([1, 4]))

    def silence_connections(self):
        self.proxy.silence()

    def pause_machine(self):
        """Stop every process at once, Redis and the jobs too, as a suspend does."""
        paused = set()
        while (
            running := set(filter(_is_running, marked_processes(str(self.cluster.folder)))) - paused
        ):
            _signal_all(running, psutil.Process.suspend)
            paused |= running
        time.sleep(self.cluster.lease * self.choose.choice([0.5, 2]))
        _signal_all(paused, psutil.Process.resume)

    def fill_redis(self):
        self.cluster.redis.config_set("maxmemory", 1)
        time.sleep(self.cluster.lease * self.choose.choice([0.5, 2]))
        self.cluster.redis.config_set("maxmemory", 0)

    def fan_out(self):
        """Submit more dependents of one job than a script may release."""
        chaos, size = self.chaos, min(max(130, self.chaos.total // 100), 500)
        pool = chaos.pool.options(grace=0.3)
        with contextlib.chdir(chaos.project):
            parent = pool.options(name=PARENT, draft=True).submit(work, chaos.ledger, 0, "plain")
            point = {"ledger": chaos.ledger, "seconds": 0, "style": "plain"}
            batch = pool.options(after=parent, cache=False).submit_batch(work, [point] * size)
        with open(chaos.accepted, "a") as file:
            file.write("".join(f"{job.id}\n" for job in (parent.launch(), *batch)))

    def _listed_worker(self):
        """Choose a worker that has started, and so has mounted its disk."""
        listed = {worker.name for worker in self.chaos.pool.list_workers()}
        workers = [worker for worker in self.chaos.workers if worker.name in listed]
        return self.choose.choice(workers) if workers else None

    def _keep_for(self, path, leases):
        self.lasting[path] = time.monotonic() + leases * self.cluster.lease


def _is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_STOPPED
    return False


def _signal_all(processes, action):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            action(process)
