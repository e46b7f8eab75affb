"""Runs one draft in this terminal, as a worker with one slot: `python -m workers.here JOB`."""

import itertools
import signal
import socket
import sys
import threading

from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from workers.worker.worker import Worker, new_worker_id


class _NoQueues:
    """Implements `QueueSource` for a worker that takes no tickets."""

    def __init__(self) -> None:
        self.has_failed = threading.Event()

    def names(self) -> tuple[str, ...]:
        return ()

    def set_consuming(self, consuming: bool) -> None:
        pass

    def set_slots(self, count: int) -> None:
        pass

    def shut_down(self) -> None:
        self.has_failed.set()


def main(job: str) -> None:
    settings = Settings.load()
    _stop_on_signals(Store.of(settings), job)
    queues = _NoQueues()
    worker = Worker(settings, new_worker_id(), f"here@{socket.gethostname()}", 1, queues)
    worker.check_pool()
    try:
        worker.start()
        worker.take(job, None)
    finally:
        worker.close()
    if queues.has_failed.is_set():
        sys.exit(1)


def _stop_on_signals(store: Store, job: str) -> None:
    """Make the first signal stop the job with its own grace, and any later one kill it.

    If the worker shut down instead, the job would go on to run elsewhere.
    """
    graces = itertools.chain([None], itertools.repeat(0))

    def stop(*_: object) -> None:
        threading.Thread(target=store.jobs.stop, args=([job], next(graces)), name="stop").start()

    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, stop)


if __name__ == "__main__":
    main(sys.argv[1])
