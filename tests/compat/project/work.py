"""The functions of the recorded jobs. Cache entries cover this folder: record again after edits."""

import os
import signal
from pathlib import Path

from tasks_pkg import current_job


def train(lr, epochs=3):
    job = current_job()
    with job.stage("fit"):
        for epoch in range(epochs):
            job.log(step=epoch, loss=lr / (epoch + 1))
            print(f"epoch {epoch} ✓")
    Path("out").mkdir(exist_ok=True)
    Path("out/model.bin").write_bytes(bytes(range(256)))
    Path("notes.txt").write_text(f"lr={lr}")
    return {"acc": lr * 2}


def square(number):
    return number * number


def total(numbers):
    return sum(numbers)


def echo(value):
    return value


def fail():
    raise ValueError("bad value")


def fail_at_first():
    if current_job().attempt == 1:
        fail()
    return "second try"


def hang_at_first(ignore_stop=False):
    job, checkpoint = current_job(), Path("checkpoint.txt")
    if job.attempt > 1:
        job.log(step=1, loss=0.25)
        return checkpoint.read_text()
    if ignore_stop:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    checkpoint.write_text("halfway")
    job.log(step=0, loss=0.5)
    print("saving")
    job.save(checkpoint)
    return signal.pause()


def read_surroundings(path):
    return [Path(path).read_text(), current_job().configs, os.environ["COLOUR"]]


def read_notes():
    return current_job().dependencies[0].download("notes.txt").read_text()


def consume(shards):
    job = current_job()
    for shard in shards:
        if os.environ.get("HANG_AT") == str(shard.start) and job.attempt == 1:
            job.log(hanging=1)
            signal.pause()
        records = range(shard.start, shard.end)
        shard.done({"records": len(records), "total": sum(records)})
