"""Calls the user's callbacks for the changes in an event stream, once each and in order."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tasks_pkg.model.record import Change
from tasks_pkg.model.states import Cause, Status

if TYPE_CHECKING:
    from tasks_pkg.client.batch import Batch
    from tasks_pkg.client.job import Job

logger = logging.getLogger("jobyard")

STREAM_START = "0-0"

_KINDS = {
    Status.RUNNING: "job_start",
    Status.COMPLETED: "job_success",
    Status.FAILED: "job_failure",
    Status.STOPPED: "job_stop",
}


@dataclass(frozen=True)
class Event:
    """Tells a callback that a job or a batch has started or ended."""

    kind: str
    elapsed: float
    """A job's running time in seconds, or the seconds since a batch was submitted."""
    job: "Job | None" = None
    batch: "Batch | None" = None


def kind_of(change: Change) -> str | None:
    """Return the kind of event that a change of status makes, if it makes one."""
    if change.status.final and change.cause in (Cause.NOT_STARTED, Cause.DEPENDENCY):
        return "job_not_started"
    return _KINDS.get(change.status)


class Listener:
    """Calls callbacks, and remembers its position so that a second wait repeats no event."""

    def __init__(self, callbacks: Sequence[Any]) -> None:
        self.callbacks = callbacks
        self.position = STREAM_START

    def skip_to(self, moment: float) -> None:
        """Start just before a moment, unless reading has already begun."""
        if self.position == STREAM_START:
            self.position = f"{int(1000 * moment) - 2}-0"

    def track(self, changes: Iterator[Change]) -> Iterator[Change]:
        """Yield each change, after moving the position to it."""
        for change in changes:
            self.position = change.position
            yield change

    def notify(self, event: Event) -> None:
        """Pass an event to each callback, or to its `on_KIND` method. Errors are only logged."""
        for callback in self.callbacks:
            action = getattr(callback, f"on_{event.kind}", callback)
            try:
                if callable(action):
                    action(event)
            except Exception:
                logger.exception("A callback failed on %s; the rest go on.", event.kind)
