"""Runs jobs on a node: `celery -A workers worker`."""

from typing import Any


def __getattr__(name: str) -> Any:
    """Make the Celery app when Celery asks for it, so that an import reads no settings."""
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from workers.celery_app import get_app

    return get_app()
