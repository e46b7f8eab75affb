"""Faults of a node that a test can switch on and off."""

import contextlib
import shlex
from pathlib import Path

STAND_INS = Path(__file__).parents[1] / "stand_ins"


def with_small_disk(folder, size):
    """Return what to put before a command, so that it alone sees a new filesystem at `folder`."""
    folder.mkdir()
    script = f'mount -t tmpfs -o size={size} tmpfs {shlex.quote(str(folder))} && exec "$@"'
    return ["unshare", "-rm", "sh", "-c", script, "sh"]


def worker_on_small_disk(cluster, size="4m", **details):
    """Start a worker whose home is a filesystem of its own, which only it and its jobs see."""
    home = cluster.folder / f"small-disk-{len(list(cluster.folder.glob('small-disk-*')))}"
    return cluster.worker(prefix=with_small_disk(home, size), JOBYARD_HOME=home, **details)


def fill_disk(worker):
    """Fill the disk of such a worker, and return the file that does so."""
    filler = Path(f"/proc/{worker.pid}/root{worker.home}/filler")
    with open(filler, "ab", buffering=0) as file, contextlib.suppress(OSError):
        for _ in range(100_000):
            file.write(bytes(4096))
        raise AssertionError(f"{filler} is not on a small disk.")
    return filler
