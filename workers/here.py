"""Runs one draft in this terminal, as a worker of one slot: `python -m workers.here JOB`."""

import signal
import socket
import sys
import threading

from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from workers.worker.worker import Worker


class _NoQueues:
    def names(self) -> tuple[str, ...]:
        return ()

    def take_from(self, on: bool) -> None:
        pass


def main(job: str) -> None:
    settings = Settings.load()
    store = Store.of(settings)
    worker = Worker(settings, store)
    graces: list[float | None] = [None]

    def stop(*_: object) -> None:
        """A stop, not a shutdown, or the job would go on to run elsewhere. A second one kills."""
        threading.Thread(target=store.jobs.stop, args=(job, graces[-1])).start()
        graces.append(0)

    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, stop)
    worker.prepare()
    worker.check_pool()
    try:
        worker.open(f"here@{socket.gethostname()}", 1, _NoQueues())
        worker.take(job, None)
    finally:
        worker.close()


if __name__ == "__main__":
    main(sys.argv[1])
