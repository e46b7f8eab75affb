"""The steps of the monitor's checks. Each is safe at any time, and beside any other monitor."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tasks_pkg.celery_bridge.formats import control_channel
from tasks_pkg.model.codec import decode
from tasks_pkg.model.record import WorkerInfo
from tasks_pkg.store.celery_mirror.scripts import BriefListeners, ObeyBackend
from tasks_pkg.store.connection.client import RedisClient, decoded
from tasks_pkg.store.connection.pubsub import Subscription
from tasks_pkg.store.scripting.script import Script


class BeginRound(Script, frozen=True):
    period: float
    after_outage: bool


class ExpireAttempts(Script, frozen=True):
    cause: Literal["lost", "timeout"]


class ResendTickets(Script, frozen=True):
    claim_within: float


class ReclaimShards(Script, frozen=True):
    pass


class ReleaseHeld(Script, frozen=True):
    pass


class DropSilentWorkers(Script, frozen=True):
    pass


class ReclaimedShards(NamedTuple):
    """Whom shards were taken back from."""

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
        """Return what was done to each job."""
        return _by_job(self._client.run(ObeyBackend()))

    def reap_leases(self) -> dict[str, str]:
        """Return the new status of each job that lost its worker."""
        return _by_job(self._client.run(ExpireAttempts("lost")))

    def enforce_deadlines(self) -> dict[str, str]:
        """Return the new status of each job that outlived its grace."""
        return _by_job(self._client.run(ExpireAttempts("timeout")))

    def resend_tickets(self, claim_within: float) -> list[str]:
        """Return the jobs whose tickets left the broker and were not claimed in so many seconds."""
        return decoded(self._client.run(ResendTickets(claim_within)))

    def reclaim_shards(self) -> ReclaimedShards:
        silent_clients, timed_out = self._client.run(ReclaimShards())
        return ReclaimedShards(silent_clients, decoded(timed_out))

    def release_held(self) -> None:
        self._client.run(ReleaseHeld())

    def drop_silent_workers(self) -> list[WorkerInfo]:
        return [decode(text, WorkerInfo) for text in self._client.run(DropSilentWorkers())]

    def brief_new_listeners(self, newest: int) -> int:
        """Return how many jobs were announced."""
        return int(self._client.run(BriefListeners(newest)))

    def listen(self) -> Subscription:
        """Subscribe to Celery's control commands."""
        return Subscription(self._client, [control_channel(self._client.address.db)])


def _by_job(reply: Sequence[tuple[bytes, bytes]]) -> dict[str, str]:
    return {job.decode(): word.decode() for job, word in reply}
