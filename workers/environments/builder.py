"""Defines what the building of an environment needs from the attempt that it is for."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from tasks_pkg.model.errors import JobyardError


class BuildFailed(JobyardError):
    """An environment could not be built, or an image fetched, and another try would fail too."""


class Finished(NamedTuple):
    """Says how a tool ended."""

    code: int
    output: str
    """The end of what it printed, without credentials."""


class Builder(Protocol):
    """Runs tools for one attempt. Any call that waits raises once the attempt is stopped."""

    @property
    def job(self) -> str:
        """The job's id."""

    @property
    def queued_at(self) -> float:
        """When the job last entered its queue, by the pool's clock."""

    def now(self) -> float:
        """Return the time by the pool's clock."""

    def begin(self) -> None:
        """Enter the phase of building, which may be long. Calling it again does nothing."""

    def note(self, text: str) -> None:
        """Add a line to the job's log."""

    def run(
        self, argv: Sequence[str], variables: Mapping[str, str], *, quiet: bool = False
    ) -> Finished:
        """Run a tool to its end, with its output in the job's log unless it is `quiet`."""

    def pause(self) -> None:
        """Wait for a moment."""
