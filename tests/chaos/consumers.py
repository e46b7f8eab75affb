"""The chaos run's shards. Each record has a counter of its own, which must end at 1."""

import contextlib
import os
import signal
import sys
import time

import psutil

from tasks_pkg import Shards
from tests.support.cluster import REPOSITORY, marked_processes

NAME, RECORDS, EPOCHS = "consumer", 250, 2


def consume(shards, folder):
    (folder / str(os.getpid())).touch()
    for shard in shards:
        time.sleep(0.05)
        shard.done({f"{shard.name} {shard.epoch} {at}": 1 for at in range(shard.start, shard.end)})


class Consumers:
    """Jobs and plain clients, with files added as fast as they get through them."""

    def __init__(self, cluster, choose):
        self.cluster, self.choose = cluster, choose
        self.pids = cluster.folder / "consumers"
        self.pids.mkdir()
        pool = cluster.pool.options(name=NAME, priority="high", grace=0.3, in_place=True)
        self.shards = pool.shards({}, 7, EPOCHS, shuffle=1, retries=100, timeout=cluster.lease)
        self.files, self.batches, self.clients, self.frozen = [], [], [], {}
        self.tend()
        self.add_client()

    def tend(self):
        if self.shards.progress().todo < 100:
            self.files.append(f"file{len(self.files)}")
            self.shards.add({self.files[-1]: RECORDS})
        if all(batch.wait(0, progress=False) for batch in self.batches[-2:]):
            self.add_job()
        for process, until in list(self.frozen.items()):
            if until < time.monotonic():
                del self.frozen[process]
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.resume()

    def add_job(self):
        folder = self.pids
        self.batches.append(self.shards.run(lambda shards: consume(shards, folder)))

    def add_client(self):
        command = [sys.executable, "-m", "tests.chaos.consumers", self.shards.id, self.pids]
        self.clients.append(self.cluster.spawn(command, NAME, PYTHONPATH=REPOSITORY))

    def add(self):
        self.add_job()
        if all(client.poll() is not None for client in self.clients):
            self.add_client()

    def signal_one(self, signum):
        pids = {int(path.name) for path in self.pids.iterdir()}
        alive = [
            process for process in marked_processes(str(self.cluster.folder)) if process.pid in pids
        ]
        for process in self.choose.sample(alive, k=min(1, len(alive))):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(signum)
            if signum == signal.SIGSTOP:
                self.frozen[process] = time.monotonic() + 2 * self.cluster.lease

    def audit(self):
        self.add_job()
        assert self.shards.wait(100, progress=False)
        assert self.shards.progress().counters == {
            f"{name} {epoch} {at}": 1
            for name in self.files
            for epoch in range(EPOCHS)
            for at in range(RECORDS)
        }
        return len(self.files) * EPOCHS * RECORDS


if __name__ == "__main__":
    from pathlib import Path

    consume(Shards(sys.argv[1]), Path(sys.argv[2]))
