"""Finds the fewest jobs that must yield to a waiting one, and would make room for it."""

from collections.abc import Container, Sequence
from itertools import chain, combinations, islice
from typing import NamedTuple

from tasks_pkg.model.resources import Grant
from tasks_pkg.scheduling import packing
from tasks_pkg.scheduling.preemption.forecast import Room, Running, shares_without
from tasks_pkg.scheduling.shares import Shares
from tasks_pkg.scheduling.waiting import Turn

_SETS_TRIED = 500
"""After this many sets of victims, the search settles for one in which every job is needed."""


class Clearing(NamedTuple):
    """The jobs that must stop for another, and what that then gets."""

    victims: Sequence[Running]
    grant: Grant


class VictimSearch(NamedTuple):
    """Looks for the fewest jobs to stop."""

    stoppable: Sequence[Running]
    """In the order in which they should be stopped."""
    shares: Shares
    displaced: Container[str]
    """The owners who have a preempted job that has yet to run again."""

    def make_room(self, room: Room, turn: Turn, overdue: Sequence[Turn]) -> Clearing | None:
        """Find what must stop for a job, without giving it what is set aside for overdue ones.

        It may have that if the overdue job cannot start anyway before the eligible jobs have ended.
        """
        eligible = self._eligible(room, turn)
        if not eligible:
            return None
        later = room.with_only(eligible)
        for other in overdue:
            if for_other := self._clear(later, other):
                room = room.with_grants([packing.free_part(for_other.grant, room.node)])
        return self._clear(room, turn)

    def _clear(self, room: Room, turn: Turn) -> Clearing | None:
        """Take the first of the smallest sets of jobs that would make room, and that must yield."""

        def grant_without(jobs: Sequence[Running]) -> Grant | None:
            return room.without(jobs).grant_for(turn)

        needed = eligible = self._eligible(room, turn)
        if not grant_without(eligible):
            return None
        for spared in reversed(eligible):
            if grant_without(others := [job for job in needed if job is not spared]):
                needed = others
        by_size = chain.from_iterable(combinations(eligible, n) for n in range(len(eligible) + 1))
        for jobs in chain(islice(by_size, _SETS_TRIED), [needed]):
            if (grant := grant_without(jobs)) and self._all_yield(jobs, turn):
                return Clearing(jobs, grant)
        return None

    def _eligible(self, room: Room, turn: Turn) -> list[Running]:
        on_node = (job for job in self.stoppable if job.worker.node == room.worker.node)
        return [job for job in on_node if self._all_yield([job], turn)]

    def _all_yield(self, jobs: Sequence[Running], turn: Turn) -> bool:
        """Return whether all these jobs may be preempted together for a waiting one."""
        share_to_exceed = self.shares.of(turn.owner)
        if turn.preemptible and (share_to_exceed or turn.owner in self.displaced):
            afterwards = self.shares.with_more(turn.owner, turn.amounts, preemptible=True)
            share_to_exceed = afterwards.of(turn.owner)
        for position, job in enumerate(jobs):
            gone = list(jobs[:position])
            if turn.preemptible:  # A job that need not yield by itself would take its room back.
                gone += jobs[position + 1 :]
            if not yields(job, turn.owner, share_to_exceed, shares_without(self.shares, gone)):
                return False
        return True


def yields(job: Running, to_owner: str, share_to_exceed: float, shares: Shares) -> bool:
    """Return whether a running job may be preempted for another owner."""
    has_more = shares.of(job.owner) > share_to_exceed
    return job.owner != to_owner and (has_more or is_beyond_quota(job, shares))


def is_beyond_quota(job: Running, shares: Shares) -> bool:
    return shares_without(shares, [job]).is_beyond_quota(job.owner, job.held)
