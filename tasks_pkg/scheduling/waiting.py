"""Describes the jobs and the stages that wait for a worker, and what each would take."""

from collections.abc import Iterator
from typing import NamedTuple

from tasks_pkg.model.pool.owners import UNKNOWN, Amounts
from tasks_pkg.model.record import JobState
from tasks_pkg.model.resources import Node, ResourceRequest
from tasks_pkg.scheduling import packing, sizing
from tasks_pkg.scheduling.avoidance import Lacks, Requirements
from tasks_pkg.scheduling.packing import MOST_PASSES, Candidate
from tasks_pkg.scheduling.shares import Shares, amounts_needed


class Waiting(NamedTuple):
    """A queued job that waits only for a worker."""

    job: str
    queue: str
    rank: int
    """The rank of its priority. The lowest goes first."""
    place: int
    owner: str = UNKNOWN
    has_ticket: bool = False
    """Whether it has a ticket on its queue, where any worker may take it."""
    is_plain: bool = False
    """Whether any free slot will do for it. The fields below then have their defaults."""
    need: ResourceRequest = ResourceRequest()
    passes: int = 0
    peak: int = 0
    """The most memory that a completed job of its batch has used, or 0."""
    gpu_peak: int = 0
    requires: tuple[str, ...] = ()
    lacks: Lacks = Lacks()
    preemptible: bool = False
    was_preempted: bool = False

    @property
    def requirements(self) -> Requirements:
        return Requirements(self.queue, self.need, self.requires)

    @property
    def position(self) -> tuple[int, int]:
        """What orders one owner's jobs, apart from their queues."""
        return self.rank, self.place

    def is_earlier_than(self, state: JobState) -> bool:
        return self.position < (state.priority.rank, state.place or 0)

    def need_on(self, node: Node) -> ResourceRequest:
        if not self.need.auto:
            return self.need
        return sizing.resolve_auto(self.need, node, self.peak, self.gpu_peak)


class Turn(NamedTuple):
    """A waiting job, or a running job's stage, with what it would take on one node."""

    candidate: Candidate
    owner: str
    preemptible: bool
    amounts: Amounts
    waiting: Waiting | None
    """It is None for a stage."""

    @property
    def is_plain(self) -> bool:
        return self.waiting is not None and self.waiting.is_plain

    @property
    def is_overdue(self) -> bool:
        """Whether resources are set aside for it."""
        return self.candidate.passes >= MOST_PASSES

    @property
    def place(self) -> int:
        return self.waiting.place if self.waiting else 0

    @property
    def position(self) -> tuple[int, int]:
        """The position of its job. A stage comes before all jobs."""
        return self.waiting.position if self.waiting else (-1, 0)

    def is_beyond_quota(self, shares: Shares) -> bool:
        """Return whether it may have only what would otherwise be idle."""
        return self.preemptible and shares.is_beyond_quota(self.owner, self.amounts)

    def is_forbidden(self, shares: Shares) -> bool:
        return not self.preemptible and bool(shares.blocking_quota(self.owner, self.amounts))


def turn_of(job: Waiting, node: Node) -> Turn:
    need = job.need_on(node)
    candidate = Candidate(job.job, need, job.passes)
    amounts = amounts_needed(need, node.capacity)
    return Turn(candidate, job.owner, job.preemptible, amounts, job)


def stages_on(node: Node) -> Iterator[Turn]:
    reservations = {reservation.job: reservation for reservation in node.reservations}
    for candidate in packing.stage_candidates(node):
        held = reservations[candidate.job]
        amounts = amounts_needed(candidate.need, node.capacity, slots=0)
        yield Turn(candidate, held.owner, held.preemptible, amounts, None)
