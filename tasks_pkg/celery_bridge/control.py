"""Replaces those of Celery's remote control commands that do not suit a Jobyard worker."""

from typing import Any

from celery.worker.control import control_command, inspect_command, ok

from tasks_pkg.model.places.address import redact


def replace_control_commands() -> None:
    """Install our `revoke`, `terminate` and `stats` in this process."""
    control_command(name="revoke", variadic="task_id")(_acknowledge_revoke)
    control_command(name="terminate", variadic="task_id", args=[("signal", str)])(
        _acknowledge_revoke
    )
    inspect_command(name="stats")(_stats_without_password)


def _acknowledge_revoke(*_: Any, task_id: object = None, **__: Any) -> Any:
    """Stop the jobs of these tasks, with their grace."""
    # This only replies. The heartbeat hears the same broadcast, even in a shutdown, and acts on it.
    return ok(f"stopping the jobs of {task_id}")


def _stats_without_password(state: Any, **_: Any) -> Any:
    """Return the worker's statistics."""
    stats = state.consumer.controller.stats()
    # kombu takes a socket's whole address for a host's name, and Flower shows that.
    stats["broker"]["hostname"] = redact(stats["broker"]["hostname"])
    return stats
