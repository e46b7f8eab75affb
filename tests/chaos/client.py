"""A client that the chaos run may kill at any moment. It notes each job that was accepted."""

import os
import random
import sys
import time

from tasks_pkg import Pool, PoolUnreachable, Status
from tasks_pkg.model.errors import PoolFull
from tasks_pkg.model.record import ID_LENGTH
from tests.chaos.jobs import work

MOST_QUEUED = 40
OWNERS = {"ada": 6, "bob": 3, "cy": 1}
"""How often each submits."""


def count_accepted(path):
    return os.path.getsize(path) // (ID_LENGTH + 1)


def main(seed, ledger, accepted, total):
    choose, pools = random.Random(seed), {}
    while count_accepted(accepted) < int(total):
        style = choose.choices(["plain", "deaf", "quits", "parent", "fails"], [12, 2, 2, 2, 1])[0]
        seconds = choose.choices([0, 0.1, 0.5, 4], [60, 25, 13, 2])[0]
        [owner] = choose.choices(list(OWNERS), list(OWNERS.values()))
        try:
            if owner not in pools:
                os.environ["JOBYARD_USER"] = owner
                pools[owner] = Pool().options(grace=0.3, retries=1)
            if pools[owner]._connection.store.records.count([Status.QUEUED]) >= MOST_QUEUED:
                time.sleep(0.05)
                continue
            cpus, preemptible = choose.choice([None, None, 0.25]), choose.random() < 0.4
            pool = pools[owner].options(cpus=cpus, preemptible=preemptible)
            job = pool.submit(work, ledger, seconds, style)
        except (PoolUnreachable, PoolFull):
            time.sleep(0.05)
            continue
        with open(accepted, "a") as file:
            file.write(f"{job.id}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
