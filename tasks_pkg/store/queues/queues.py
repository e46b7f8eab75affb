"""Pauses queues, and reads what waits in them."""

from collections.abc import Mapping, Sequence
from itertools import islice

from tasks_pkg.model.pool.owners import UNKNOWN
from tasks_pkg.model.record import JobState
from tasks_pkg.model.states import Priority, Status
from tasks_pkg.scheduling.waiting import Waiting
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import Command, RedisClient
from tasks_pkg.store.connection.paging import run_paged
from tasks_pkg.store.lifecycle.limits import apply_limits, release_group
from tasks_pkg.store.scripting.script import Script


class FindBlocked(Script, frozen=True):
    queues: Sequence[str]


class Promote(Script, frozen=True):
    awaited: Sequence[str]
    queues: Sequence[str]


class Queues:
    """The pool's queues. A queue exists as soon as anything names it."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def pause(self, queue: str) -> None:
        self._client.call(lambda redis: redis.sadd(keys.paused_queues(), queue))
        indexes = [keys.ready(queue, priority) for priority in Priority]
        indexes += map(keys.wait_list, self._client.set_members(keys.resource_wait_lists(queue)))
        for index in indexes:
            apply_limits(self._client, self._client.sorted_members(index))

    def unpause(self, queue: str) -> None:
        self._client.call(lambda redis: redis.srem(keys.paused_queues(), queue))
        release_group(self._client, "queue", queue)

    def paused(self) -> list[str]:
        return self._client.set_members(keys.paused_queues())

    def blocked(self, queues: Sequence[str]) -> list[str]:
        """Return those of these queues whose names another program uses for keys."""
        replies = run_paged(self._client, FindBlocked, queues)
        return [queue for queue, is_blocked in zip(queues, replies, strict=True) if is_blocked]

    def promote(self, awaited: Sequence[str], queues: Sequence[str]) -> None:
        """Move the next job that these jobs or batches wait for to the front of one of `queues`."""
        self._client.run(Promote(awaited, queues))

    def with_tickets(self) -> set[str]:
        """Return the queues in which some job has a ticket, and so waits only for a worker."""
        indexes = [name.rsplit(":", 1) for name in self._client.set_members(keys.ready_indexes())]
        found = self._client.pipeline([("EXISTS", keys.ready(*index)) for index in indexes])
        return {queue for (queue, _), exists in zip(indexes, found, strict=True) if exists}

    def next_to_start(self, queues: Sequence[str], count: int) -> list[str]:
        """Return the first jobs that have tickets, for each priority of each of these queues."""
        indexes = [keys.ready(queue, priority) for queue in queues for priority in Priority]
        pages = self._client.pipeline([("ZRANGE", index, 0, count - 1) for index in indexes])
        return [job.decode() for page in pages for job in page]

    def count_ahead(
        self, states: Sequence[JobState], first_with_tickets: Sequence[Waiting] = ()
    ) -> list[int]:
        """Count, for each queued job, the plain jobs that go before it in its queue.

        Tickets do not count if they are behind one of `first_with_tickets` that is another owner's.
        """
        owners = {(job.queue, job.rank): job.owner for job in first_with_tickets}
        commands = [_counting_commands(state, owners) for state in states]
        replies = iter(self._client.pipeline([command for group in commands for command in group]))
        return [sum(islice(replies, len(group))) for group in commands]


def _counting_commands(
    state: JobState, owners_of_tickets: Mapping[tuple[str, int], str]
) -> list[Command]:
    if state.status is not Status.QUEUED or state.place is None:
        return []
    owner = state.owner or UNKNOWN
    commands: list[Command] = []
    for priority in Priority:
        indexes = [keys.awaiting_turn(state.queue, priority, owner)]
        if owners_of_tickets.get((state.queue, priority.rank), owner) == owner:
            indexes.append(keys.ready(state.queue, priority))
        if priority.rank <= state.priority.rank:
            below = f"({state.place}" if priority is state.priority else "+inf"
            commands += [("ZCOUNT", index, "-inf", below) for index in indexes]
    return commands
