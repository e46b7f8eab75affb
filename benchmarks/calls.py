"""What every system runs. It is copied into a project of its own, and imported from there."""


def same(x):
    return x


def with_sklearn(x):
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(max_iter=x + 1).max_iter - 1


def consume(shards):
    for shard in shards:
        shard.done({"sum": shard.start})
    return 0


def wait_to_be_stopped(pipe):
    import os
    import time

    os.write(os.open(pipe, os.O_WRONLY), b"!")  # It stays open for as long as the process lives.
    time.sleep(100)


def flood(megabytes):
    for _ in range(megabytes * 1000):
        print("\n".join(["x" * 99] * 10))


def log_much(count):
    from tasks_pkg import current_job

    for step in range(count):
        current_job().log(step=step, loss=1 / (step + 1))


def iterate(shards):
    return sum(shard.start for shard in shards)


def log_many_metrics(count, steps):
    import random

    from tasks_pkg import current_job

    for step in range(steps):
        current_job().log({f"metric{number}": random.random() for number in range(count)}, step)


def log_on_request(pipe):
    from tasks_pkg import current_job

    current_job().log(loss=0)
    with open(pipe) as requests:
        for line in requests:
            current_job().log(loss=float(line))
