"""Fits a `Worker` into a Celery worker, whose consumer delivers every attempt as a task."""

import gc
import logging
import math
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from celery import Celery, Task, bootsteps, signals
from celery.concurrency.thread import TaskPool
from celery.platforms import EX_FAILURE
from celery.worker import state as celery_state
from celery.worker.request import Request

from tasks_pkg.celery_bridge.app import consume_from, make_app, service_settings
from tasks_pkg.celery_bridge.control import replace_control_commands
from tasks_pkg.celery_bridge.formats import TICKET_TASK
from tasks_pkg.eager_loading import load_for_worker
from tasks_pkg.model.errors import JobyardError, PoolFull, PoolUnreachable
from tasks_pkg.settings import Settings
from tasks_pkg.store.resources.nodes import own_queue
from workers.resources.host import Host
from workers.worker.slots import MOST_LENT
from workers.worker.worker import Worker, new_worker_id

_worker: Worker | None = None
"""The process's one worker. `WorkerStep` sets it before any other thread starts.

It is global because Celery makes the pool and the requests itself, and gives them no way to it.
"""


@cache
def get_app() -> Celery:
    """Return the app. Only `celery worker` goes on to make a worker; Flower, for one, does not."""
    app = make_app(_settings())
    app.conf.update(worker_pool=SlotPool, worker_send_task_events=True)
    # Celery's default counts all of the machine's CPUs, even those that we may not use.
    app.conf.worker_concurrency = math.ceil(Host().cpus())
    # The store's scripts tell Flower of each change, so Celery's events for the ticket stay off.
    app.task(
        run_ticket,
        name=TICKET_TASK,
        bind=True,
        shared=False,
        Request=TicketRequest,
        send_events=False,
    )
    app.steps["worker"].add(WorkerStep)
    signals.worker_init.connect(_configure)
    replace_control_commands()
    return app


def run_ticket(task: Task, job: str) -> None:
    """Run one attempt of a job, in the slot's thread."""
    assert _worker is not None
    _worker.take(job, task.request.id)


class WorkerStep(bootsteps.StartStopStep):  # type: ignore[misc]
    """Makes the worker once Celery knows its number of slots, and ties it to Celery's signals."""

    requires = ("celery.worker.components:Pool",)

    def __init__(self, controller: Any, **_: Any) -> None:
        global _worker
        worker_id, slots = new_worker_id(), controller.min_concurrency
        queues = ConsumerQueues(controller, own_queue(worker_id))
        load_for_worker(_settings())
        try:
            self._worker = Worker(_settings(), worker_id, controller.hostname, slots, queues)
            _await_pool(self._worker)
        except (JobyardError, OSError) as error:
            sys.exit(f"jobyard: {error}")
        _worker = self._worker
        signals.worker_ready.connect(self._on_ready, weak=False)
        signals.worker_shutting_down.connect(self._on_shutdown_signal, weak=False)
        signals.worker_shutdown.connect(self._on_exit, weak=False)

    def stop(self, controller: Any) -> None:
        """Wait for the slots, once the consumer has stopped. Not every shutdown has a signal."""
        self._worker.leave(at_once=False)
        controller.pool.join()

    terminate = stop

    def _on_ready(self, **_: Any) -> None:
        gc.freeze()  # Otherwise each full collection would walk all of Celery, between two jobs.
        self._worker.start()

    def _on_shutdown_signal(self, **_: Any) -> None:
        """Stop the jobs with their grace at the first signal, and kill them at the second."""
        self._worker.leave(at_once=self._worker.is_leaving)

    def _on_exit(self, **_: Any) -> None:
        self._worker.close()


class SlotPool(TaskPool):  # type: ignore[misc]
    """Gives each slot a thread, which is enough because each job has a process of its own."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._event_loop: Any = None
        # `limit` decides how many tickets run, and grows while jobs lend their slots.
        self.executor = ThreadPoolExecutor(max_workers=self.limit + MOST_LENT)

    def register_with_event_loop(self, loop: Any) -> None:
        self._event_loop = loop

    def on_apply(self, *args: Any, **kwargs: Any) -> Any:
        result = super().on_apply(*args, **kwargs)
        # With prefetch off, the event loop would notice a free slot only at its next timeout.
        result.f.add_done_callback(lambda _: self._event_loop.call_soon(lambda: None))
        return result

    def on_stop(self) -> None:
        """Leave the waiting to `join`.

        A cold shutdown calls this in a signal handler, which may have interrupted the holder of a
        lock that a slot needs.
        """

    def join(self) -> None:
        """Wait for the busy slots."""
        super().on_stop()


class TicketRequest(Request):  # type: ignore[misc]
    """Changes what a cold shutdown does to a running ticket."""

    def cancel(self, *_: Any, **__: Any) -> None:
        """Hand the job back to its queue. Celery would mark the task for a retry instead."""
        if _worker:
            _worker.leave(at_once=True)


class ConsumerQueues:
    """Implements `QueueSource` with Celery's consumer, which is changed only in Celery's loop.

    The consumer also takes from the worker's own queue, which has the tickets of the jobs that
    the allocator has reserved resources for. That queue is never paused.
    """

    def __init__(self, controller: Any, own_queue: str) -> None:
        self._controller = controller
        self._own_queue = own_queue
        self._lock = threading.RLock()
        """Guards `_paused`."""
        self._paused: tuple[str, ...] | None = None
        """The queues to go back to, or None while they are being consumed."""
        consume_from(controller.app, own_queue, list(controller.app.amqp.queues.consume_from))

    def names(self) -> tuple[str, ...]:
        with self._lock:
            names = self._paused or tuple(self._controller.app.amqp.queues.consume_from)
        return tuple(name for name in names if name != self._own_queue)

    def set_consuming(self, consuming: bool) -> None:
        """Schedule the change. Each heartbeat calls this again, in case a reconnection drops it."""
        with self._lock:
            is_consuming = self._paused is None
        if consuming != is_consuming:
            self._controller.consumer.call_soon(self._resume if consuming else self._pause)

    def set_slots(self, count: int) -> None:
        self._controller.pool.limit = count
        self._controller.consumer.call_soon(lambda: None)

    def shut_down(self) -> None:
        # Celery's own signal handlers set this flag, and its loop reads it at every turn.
        celery_state.should_stop = EX_FAILURE
        self._controller.consumer.call_soon(lambda: None)

    def _pause(self) -> None:
        with self._lock:
            self._paused = names = self.names()
        for name in names:
            self._controller.consumer.cancel_task_queue(name)

    def _resume(self) -> None:
        for name in self._paused or ():
            self._controller.consumer.add_task_queue(name)
        with self._lock:
            self._paused = None


@cache
def _settings() -> Settings:
    """Load the settings once, since loading them takes Celery's variables away."""
    return service_settings()


def _configure(sender: Any, **_: Any) -> None:
    """Override the options of `celery worker` that do not suit Jobyard."""
    sender.pool_cls = SlotPool
    # Neither is of use here, and mingling costs a second at each start.
    sender.options.update(without_mingle=True, without_gossip=True)
    # These would report each ticket as a success, whatever became of its job.
    for name in ("celery.app.trace", "celery.worker.strategy"):
        logging.getLogger(name).setLevel(logging.WARNING)


def _await_pool(worker: Worker) -> None:
    """Wait until the pool answers, and check it.

    Celery would wait too, but would then take jobs from a pool that nobody has checked.
    """
    last_problem = None
    while True:
        try:
            worker.check_pool()
            return
        except (PoolUnreachable, PoolFull) as error:
            if str(error) != last_problem:
                print(f"jobyard: {error} Waiting for it.", file=sys.__stderr__, flush=True)
            last_problem = str(error)
        time.sleep(0.2)
