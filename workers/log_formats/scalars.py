"""Defines what every reader of a logger's file gives."""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, Protocol


class Scalar(NamedTuple):
    """One number that a logger wrote, under the name that the logger gave it."""

    tag: str
    step: float
    value: float
    time: float = 0
    """When it was logged, if the file says."""


class LogReader(Protocol):
    """Follows one file as it grows."""

    kind: str
    problem: str | None
    """What is wrong with the file, as of the last read."""

    def read(self, file: BinaryIO) -> Iterator[Scalar]:
        """Yield the scalars that are whole, and that no earlier call has yielded."""
