"""Describes a batch by the counts of its jobs."""

from msgspec import Struct

from tasks_pkg.model.states import Status


class BatchState(Struct, frozen=True):
    """A batch at one moment."""

    id: str
    name: str
    created: float
    counts: dict[Status, int]
    max_parallel: int | None = None
    paused: bool = False
    owner: str | None = None

    @property
    def size(self) -> int:
        return sum(self.counts.values())

    @property
    def summary(self) -> str:
        parts = [f"{count:,} {status}" for status, count in self.counts.items() if count]
        if self.paused:
            parts.append("paused")
        return ", ".join(parts)

    @property
    def ended(self) -> int:
        return sum(count for status, count in self.counts.items() if status.final)

    @property
    def finished(self) -> bool:
        return self.ended == self.size
