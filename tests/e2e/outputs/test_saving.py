"""`save` of a folder reads only the files that have changed, and misses no change."""

import mmap
import os
from pathlib import Path

import psutil

from tasks_pkg import current_job

SIZE = 500_000


def save_each_checkpoint(count):
    os.mkdir("checkpoints")
    for number in range(count):
        Path(f"checkpoints/{number}").write_bytes(os.urandom(SIZE))
        current_job().save("checkpoints")


def save_after_each(gate):
    os.mkdir("state")
    Path("state/rewritten").write_text("old")
    Path("state/mapped").write_text("old")
    with open("state/mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:] = b"mid"
        for _ in range(5):
            current_job().save("state")
        before = os.stat("state/rewritten")
        Path("state/rewritten").write_text("new")
        os.utime("state/rewritten", ns=(before.st_atime_ns, before.st_mtime_ns))
        mapped[:] = b"new"
        current_job().save("state")
    gate.wait()


def test_saving_a_growing_folder_reads_each_file_only_a_few_times(cluster, tmp_path):
    worker = psutil.Process(cluster.worker(JOBYARD_FILES=tmp_path / "files").pid)
    cluster.pool.submit(save_each_checkpoint, 0).result(30)
    before = worker.io_counters().read_chars
    job = cluster.pool.submit(save_each_checkpoint, 40)
    job.result(60)
    assert len(job.files()) == 40
    assert worker.io_counters().read_chars - before < 6 * 40 * SIZE


def test_a_save_finds_changes_that_leave_the_size_and_the_modification_time(pool, gate):
    job = pool.submit(save_after_each, gate)
    gate.reached()
    folder = job.download("state")
    assert [path.read_text() for path in folder.iterdir()] == ["new", "new"]
