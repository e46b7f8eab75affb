"""A checkpoint from a node to the pool's disk, beside scp of the same file on the same link."""

import contextlib
import os
import subprocess
import tempfile
import threading
from pathlib import Path
from unittest import mock

from benchmarks.stage import timed
from tasks_pkg import Pool
from tasks_pkg.model.values.units import MB
from tests.support.cluster import jobyard, server_program
from tests.support.embedded import daemon_of
from tests.support.nodes.added_nodes import add
from tests.support.nodes.machines import Network

SPEED = "nodes: a checkpoint of 1 GB, MB/s"
GROWTH = "nodes: memory that the checkpoint adds, MB"
OURS, SCP, SYNCED_SCP = "save()", "scp", "scp and sync"
ENDS = "the worker", "the HTTP server"

JOB = """
import os, time
from tasks_pkg import current_job

os.link(os.path.expanduser("~/checkpoint"), "checkpoint")
began = time.perf_counter()
current_job().save("checkpoint")
print(time.perf_counter() - began)
os.unlink("checkpoint")
"""


def measure(figures):
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Network(Path(folder, "network"))) as network,
        contextlib.chdir(tempfile.mkdtemp(dir=folder)),
    ):
        home, path = Path(folder, "home"), f"{server_program().parent}:{os.environ['PATH']}"
        variables = {"JOBYARD_HOME": str(home), "JOBYARD_SSH": network.ssh, "PATH": path}
        with mock.patch.dict(os.environ, variables):
            try:
                compare(figures, network, home)
            finally:
                jobyard("down", "--now")


def compare(figures, network, home):
    machine, megabytes = network.machine("node"), figures.size(1000)
    with open(machine.home / "checkpoint", "wb") as file:
        file.writelines(os.urandom(MB) for _ in range(megabytes))
    add("node-direct", "-Q", "far")
    Path("job.py").write_text(JOB)
    pool = Pool().options(queue="far", environment="node")
    [server] = [
        child for child in daemon_of(home).children() if "embedded_server" in str(child.cmdline())
    ]
    ends = dict(zip(ENDS, [*machine.workers(), server], strict=True))
    pool.run("echo warm > file").result()

    def with_scp():
        copy = home / "copy"
        command = [network.bin / "scp", "-F", network.config, "node-direct:checkpoint", copy]
        login = timed(machine.run, "true")[0]
        seconds = timed(subprocess.check_call, command)[0] - login
        figures.add(SPEED, SCP, megabytes / seconds)
        seconds += timed(subprocess.check_call, ["sync", copy])[0]
        figures.add(SPEED, SYNCED_SCP, megabytes / seconds)
        copy.unlink()

    def with_save():
        with growth_of(ends) as growth:
            job = pool.run("python job.py")
            job.result()
        figures.add(SPEED, OURS, megabytes / float(job.logs().split()[0]))
        for name, size in growth.items():
            figures.add(GROWTH, name, size / MB)
        job.delete()

    for _ in figures.turns():
        for transfer in (with_scp, with_save, with_save, with_scp):
            os.sync()
            transfer()


@contextlib.contextmanager
def growth_of(processes):
    """Yield a dict that has the most by which each process's resident memory has grown."""
    before = {name: process.memory_info().rss for name, process in processes.items()}
    growth, is_done = dict.fromkeys(processes, 0), threading.Event()

    def sample():
        while not is_done.wait(0.05):
            for name, process in processes.items():
                growth[name] = max(growth[name], process.memory_info().rss - before[name])

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield growth
    finally:
        is_done.set()
        sampler.join()
