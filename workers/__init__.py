"""The worker: `celery -A workers worker`."""

from typing import Any


def __getattr__(name: str) -> Any:
    """The Celery app is made when Celery asks for it, so that `workers.here` needs none."""
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    from workers.celery_app import app

    return app
