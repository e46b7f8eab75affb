"""The Celery app, set up for early acknowledgement and a Redis that comes and goes."""

import dataclasses
import os
import sys

from celery import Celery

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import Options
from tasks_pkg.model.values.address import Address
from tasks_pkg.settings import Settings


def service_settings() -> Settings:
    """The settings of a process that `celery` started, where its `-b` beats JOBYARD_URL."""
    try:
        settings = Settings.load()
        if broker := os.environ.pop("CELERY_BROKER_URL", None):
            settings = dataclasses.replace(settings, url=Address.parse(broker))
    except InvalidInput as error:
        sys.exit(f"jobyard: {error}")
    # Celery would put these above our configuration, and split the pool over two servers.
    for name in ("CELERY_RESULT_BACKEND", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL"):
        os.environ.pop(name, None)
    return settings


def make_app(settings: Settings) -> Celery:
    app = Celery("jobyard", set_as_current=False)
    app.conf.update(
        broker_url=settings.address.for_celery,
        result_backend=settings.address.for_celery,
        result_expires=None,
        accept_content=["json"],
        task_default_queue=Options().queue,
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
            "queue_order_strategy": "priority"
            if settings.queue_order == "listed"
            else "round_robin",
            "socket_keepalive": True,
            "socket_connect_timeout": 5,
            "socket_timeout": 30,
        },
    )
    if sentinels := settings.address.sentinels:
        own = {"credential_provider": sentinels.login, "socket_timeout": 1}
        options = {"master_name": sentinels.master, "sentinel_kwargs": own}
        app.conf.broker_transport_options |= options
        app.conf.result_backend_transport_options = options
    return app
