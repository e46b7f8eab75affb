"""Makes the Celery app, set up for early acknowledgement and for a Redis that comes and goes."""

import dataclasses
import os
import sys
from collections.abc import Sequence

from celery import Celery
from kombu.entity import Exchange, Queue
from kombu.utils.scheduling import round_robin_cycle

from tasks_pkg.celery_bridge.transport import adapt_transports
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import Options
from tasks_pkg.model.places.address import Address
from tasks_pkg.settings import Settings


def service_settings() -> Settings:
    """Load the settings of a process that `celery` started, or exit if they are wrong.

    Celery's `-b` flag overrides JOBYARD_URL. Call this only once, because it removes Celery's
    own variables from the environment.
    """
    try:
        settings = Settings.load()
        if broker := os.environ.pop("CELERY_BROKER_URL", None):
            settings = dataclasses.replace(settings, url=Address.parse(broker))
        settings.address.refuse_ssh()
    except InvalidInput as error:
        sys.exit(f"jobyard: {error}")
    # Celery would put these above our configuration, and split the pool over two servers.
    for name in ("CELERY_RESULT_BACKEND", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL"):
        os.environ.pop(name, None)
    return settings


def ticket_queue(name: str) -> Queue:
    """Declare a queue of tickets. On Redis it is one list for each priority."""
    return Queue(name, Exchange(name, type="direct"), routing_key=name)  # type: ignore[no-untyped-call]


def consume_from(app: Celery, own_queue: str, names: Sequence[str]) -> None:
    """Make the app's worker consume from its own queue, and then from the named ones in order."""
    # Only scripts send to it, and its declaration would stay in Redis after the worker has gone.
    app.amqp.queues.add(Queue(own_queue, no_declare=True))  # type: ignore[no-untyped-call]
    for name in names:
        app.amqp.queues.add(ticket_queue(name))
    app.amqp.queues.select([own_queue, *names])


class TurnsAfterTheFirst(round_robin_cycle):
    """Gives the queues turns, as kombu does, but always tries the first one before the others.

    That is the worker's own queue, whose tickets have resources reserved for them.
    """

    def rotate(self, last_used: str) -> None:
        if last_used in self.items[1:]:
            super().rotate(last_used)  # type: ignore[no-untyped-call]


def make_app(settings: Settings) -> Celery:
    """Return an app that uses the pool's Redis as its broker and as its result backend."""
    default_queue = Options().queue
    in_turns = f"{__name__}:{TurnsAfterTheFirst.__name__}"  # `inspect stats` sends it as JSON.
    queue_order = "priority" if settings.queue_order == "listed" else in_turns
    adapt_transports()
    app = Celery("jobyard", set_as_current=False)
    app.conf.update(
        broker_url=settings.address.for_celery,
        result_backend=settings.address.for_celery,
        result_expires=None,
        accept_content=["json"],
        task_default_queue=default_queue,
        task_queues=[ticket_queue(default_queue)],
        # The store's scripts write the backend entry; Celery's tracer must not.
        task_ignore_result=True,
        # Leases do the recovery. A worker that holds an unacknowledged message runs it twice
        # after the visibility timeout, and dies when Redis goes down.
        task_acks_late=False,
        worker_disable_prefetch=True,
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=True,
        worker_detect_quorum_queues=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        broker_transport_options={
            "ack_emulation": False,
            "queue_order_strategy": queue_order,
            "socket_keepalive": True,
            "socket_connect_timeout": 5,
            "socket_timeout": 30,
            # kombu replaces a consumer's silent connection after two or three of these.
            "health_check_interval": min(max(settings.lease / 5, 1), 4),
        },
    )
    if sentinels := settings.address.sentinels:
        sentinel_options = {"credential_provider": sentinels.login, "socket_timeout": 1}
        options = {"master_name": sentinels.master, "sentinel_kwargs": sentinel_options}
        app.conf.broker_transport_options |= options
        app.conf.result_backend_transport_options = options
    return app
