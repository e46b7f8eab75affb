"""Defines what a worker needs from whatever delivers its tickets."""

from typing import Protocol


class QueueSource(Protocol):
    """Delivers tickets to a worker. Its methods may be called from any thread."""

    def names(self) -> tuple[str, ...]:
        """Return the queues that the worker serves, even while it does not consume them."""

    def set_consuming(self, consuming: bool) -> None:
        """Start or stop taking tickets from those queues."""

    def set_slots(self, count: int) -> None:
        """Change how many tickets may be running at once."""

    def shut_down(self) -> None:
        """Make the process exit with an error once its slots are free."""
