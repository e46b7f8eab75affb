"""The steps of the monitor's checks. Each is safe at any time, and beside any other monitor."""

from typing import Literal, NamedTuple

from more_itertools import chunked, consume

from tasks_pkg.celery_bridge.formats import control_channel
from tasks_pkg.model.codec import decode
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.states import Status
from tasks_pkg.store import keys
from tasks_pkg.store.celery_mirror.scripts import BriefListeners, CountListeners, ObeyBackend
from tasks_pkg.store.connection.client import PAGE, RedisClient, decoded
from tasks_pkg.store.connection.paging import run_paged
from tasks_pkg.store.connection.pubsub import Subscription
from tasks_pkg.store.jobs.records import Records
from tasks_pkg.store.lifecycle.limits import ReleaseGroups
from tasks_pkg.store.scripting.script import Script


class BeginRound(Script, frozen=True):
    period: float
    after_outage: bool


class ExpireAttempts(Script, frozen=True):
    cause: Literal["lost", "timeout"]


class ResendTickets(Script, frozen=True):
    index: str
    below: str | None
    claim_within: float


class ReclaimFromSilent(Script, frozen=True):
    pass


class ReclaimFromStragglers(Script, frozen=True):
    set: str
    cursor: str


class ReleaseHeld(Script, frozen=True):
    pass


class DropSilentWorkers(Script, frozen=True):
    pass


class ReclaimedShards(NamedTuple):
    """Counts the holders from which the monitor has taken shards back."""

    silent_clients: int
    timed_out: list[str]
    """The set of each shard whose holder was too slow."""


class Maintenance:
    """Repairs what a crash has left undone. The Lua file of each step says what it does."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def begin_round(self, period: float, *, after_outage: bool) -> None:
        self._client.run(BeginRound(period, after_outage))

    def obey_backend(self) -> dict[str, str]:
        """Obey what Celery clients have written. Return what was done to each job."""
        running = self._client.sorted_members(keys.by_status(Status.RUNNING))
        actions = zip(running, run_paged(self._client, ObeyBackend, running), strict=True)
        return {job: action.decode() for job, action in actions if action}

    def reap_leases(self) -> dict[str, str]:
        """End the attempts whose leases have expired, and return their jobs' new statuses."""
        return self._expire(ExpireAttempts("lost"))

    def enforce_deadlines(self) -> dict[str, str]:
        """End the attempts that have outlived their grace, and return their jobs' new statuses."""
        return self._expire(ExpireAttempts("timeout"))

    def resend_tickets(self, claim_within: float) -> list[str]:
        """Replace the tickets that left the broker and went unclaimed, and return their jobs."""
        resent = []
        for index in self._client.set_members(keys.ready_indexes()):
            below = None
            while True:
                jobs, place = self._client.run(ResendTickets(index, below, claim_within))
                resent += decoded(jobs)
                if not place:
                    break
                below = place.decode()
        return resent

    def reclaim_shards(self) -> ReclaimedShards:
        silent_clients, timed_out = self._client.run(ReclaimFromSilent()), []
        for set_id in self._client.set_members(keys.timed_shard_sets()):
            cursor = None
            while cursor != "0":
                count, reply = self._client.run(ReclaimFromStragglers(set_id, cursor or "0"))
                timed_out += [set_id] * count
                cursor = reply.decode()
        return ReclaimedShards(silent_clients, timed_out)

    def release_held(self) -> None:
        """Release the jobs whose back-off or pause is over, or whose releaser died halfway."""
        while self._client.run(ReleaseHeld()):
            pass
        for page in chunked(self._client.set_members(keys.limited_groups()), PAGE):
            self._client.run(ReleaseGroups(page))

    def drop_silent_workers(self) -> list[WorkerInfo]:
        return [decode(text, WorkerInfo) for text in self._client.run(DropSilentWorkers())]

    def brief_new_listeners(self, newest: int) -> int:
        """Announce the newest and the running jobs if there is a new listener. Return how many."""
        if not self._client.run(CountListeners()):
            return 0
        recent = decoded(self._client.call(lambda redis: redis.zrange(keys.jobs(), -newest, -1)))
        jobs = list(dict.fromkeys(recent + Records(self._client).active()))
        consume(run_paged(self._client, BriefListeners, jobs))
        return len(jobs)

    def listen(self) -> Subscription:
        """Subscribe to Celery's control commands."""
        return Subscription(self._client, [control_channel(self._client.address.db)])

    def _expire(self, script: ExpireAttempts) -> dict[str, str]:
        statuses: dict[str, str] = {}
        while reply := self._client.run(script):
            statuses |= {job.decode(): status.decode() for job, status in reply}
        return statuses
