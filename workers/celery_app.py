"""Fits the slots into a Celery worker. Every use of the worker's internals is here."""

import gc
import logging
import sys
import time
from typing import Any

from celery import Task, signals
from celery.concurrency.thread import TaskPool
from celery.worker.control import control_command, inspect_command, ok
from celery.worker.request import Request

from tasks_pkg.celery_bridge.app import make_app, service_settings
from tasks_pkg.celery_bridge.formats import TICKET_TASK
from tasks_pkg.model.errors import JobyardError, PoolFull, PoolUnreachable
from tasks_pkg.model.values.address import redact
from tasks_pkg.store import Store
from tasks_pkg.store.resources.nodes import own_queue
from workers.worker.worker import Worker

logger = logging.getLogger("jobyard.worker")


class SlotPool(TaskPool):  # type: ignore[misc]
    """A thread to each slot, since the job has a process of its own anyway."""

    hub: Any = None

    def register_with_event_loop(self, loop: Any) -> None:
        self.hub = loop

    def on_apply(self, *args: Any, **kwargs: Any) -> Any:
        result = super().on_apply(*args, **kwargs)
        # With prefetch off, the event loop would notice a free slot only at its next timeout.
        result.f.add_done_callback(lambda _: self.hub.call_soon(lambda: None))
        return result

    def on_stop(self) -> None:
        # Not every shutdown begins with a signal, and this waits for the slots.
        worker.leave(at_once=False)
        super().on_stop()


class TicketRequest(Request):  # type: ignore[misc]
    def cancel(self, *_: Any, **__: Any) -> None:
        """A cold shutdown would mark the task for retry. The slots hand its job back instead."""
        worker.leave(at_once=True)


class Queues:
    """The queues that a Celery consumer takes from, which a drain turns off and on."""

    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self._set_aside: tuple[str, ...] | None = None

    def names(self) -> tuple[str, ...]:
        names = self._set_aside or list(app.amqp.queues.consume_from)
        return tuple(name for name in names if name != own_queue(worker.id))

    def take_from(self, on: bool) -> None:
        """For any thread. It is called at every heartbeat, in case a reconnection drops one."""
        if on != (self._set_aside is None):
            self._consumer.call_soon(self._switch, on)

    def _switch(self, on: bool) -> None:
        if on:
            for name in self._set_aside or ():
                self._consumer.add_task_queue(name)
            self._set_aside = None
        else:
            self._set_aside = self.names()
            for name in self._set_aside:
                self._consumer.cancel_task_queue(name)


settings = service_settings()
app = make_app(settings)
app.conf.update(worker_pool=SlotPool, worker_send_task_events=True)
worker = Worker(settings, Store.of(settings))


# The store's scripts tell Flower of each change, so Celery's events for the ticket stay off.
@app.task(name=TICKET_TASK, bind=True, Request=TicketRequest, send_events=False)  # type: ignore[untyped-decorator]
def run(task: Task, job: str) -> None:
    worker.take(job, task.request.id)


def _acknowledge(*_: Any, task_id: object = None, **__: Any) -> Any:
    """The heartbeat hears the same broadcast, even in a shutdown, and stops the job gracefully."""
    return ok(f"stopping the jobs of {task_id}")


control_command(name="revoke", variadic="task_id")(_acknowledge)
control_command(name="terminate", variadic="task_id", args=[("signal", str)])(_acknowledge)


@inspect_command(name="stats")  # type: ignore[untyped-decorator]
def _stats(state: Any, **_: Any) -> Any:
    """kombu takes the whole address of a socket for a host's name, and Flower shows that."""
    stats = state.consumer.controller.stats()
    stats["broker"]["hostname"] = redact(stats["broker"]["hostname"])
    return stats


@signals.worker_init.connect  # type: ignore[untyped-decorator]
def _prepare(sender: Any, **_: Any) -> None:
    sender.pool_cls = SlotPool
    app.amqp.queues.select([own_queue(worker.id), *app.amqp.queues.consume_from])
    # Neither is of use here, and mingling costs a second at each start.
    sender.options.update(without_mingle=True, without_gossip=True)
    # These would report each ticket as a success, whatever became of its job.
    for name in ("celery.app.trace", "celery.worker.strategy"):
        logging.getLogger(name).setLevel(logging.WARNING)
    try:
        worker.prepare()
        _await_pool()
    except (JobyardError, OSError) as error:
        sys.exit(f"jobyard: {error}")


def _await_pool() -> None:
    """Celery would wait too, but then take jobs from a pool that nobody has checked."""
    said = None
    while True:
        try:
            return worker.check_pool()
        except (PoolUnreachable, PoolFull) as error:
            if str(error) != said:
                print(f"jobyard: {error} Waiting for it.", file=sys.__stderr__, flush=True)
            said = str(error)
        time.sleep(0.2)


@signals.worker_ready.connect  # type: ignore[untyped-decorator]
def _open(sender: Any, **_: Any) -> None:
    gc.freeze()  # Or each full collection would walk all of Celery, between two jobs.
    worker.open(sender.hostname, sender.pool.limit, Queues(sender))


@signals.worker_shutting_down.connect  # type: ignore[untyped-decorator]
def _leave(**_: Any) -> None:
    worker.leave(at_once=worker.leaving)


@signals.worker_shutdown.connect  # type: ignore[untyped-decorator]
def _close(**_: Any) -> None:
    worker.close()
