"""The steps of a monitor's round. Each is safe beside any other monitor's."""

from tasks_pkg.model.codec import decode
from tasks_pkg.model.record import WorkerInfo
from tasks_pkg.store.connection.client import RedisClient
from tasks_pkg.store.connection.pubsub import Subscription, control_channel


class Maintenance:
    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def begin(self, period: float, *, lost_touch: bool) -> int | None:
        """The new round's number, or None if another monitor has had this one."""
        return int(self._client.run("rounds/begin", period, lost_touch)) or None

    def obey_signals(self, number: int) -> dict[str, str]:
        return self._by_job("rounds/signals", number)

    def reap_leases(self) -> dict[str, str]:
        return self._by_job("rounds/expire", "leases")

    def enforce_deadlines(self) -> dict[str, str]:
        return self._by_job("rounds/expire", "deadlines")

    def resend_tickets(self, retry_policy: float) -> list[str]:
        return [job.decode() for job in self._client.run("rounds/tickets", retry_policy)]

    def take_shards_back(self) -> list[str]:
        return [text.decode() for text in self._client.run("rounds/shards")]

    def release_held(self) -> None:
        self._client.run("rounds/gates")

    def drop_silent_workers(self) -> list[WorkerInfo]:
        return [decode(text, WorkerInfo) for text in self._client.run("rounds/workers")]

    def brief_new_listeners(self, newest: int) -> int:
        return int(self._client.run("rounds/flower", newest))

    def listen(self) -> Subscription:
        """Celery's control commands."""
        return Subscription(self._client, [control_channel(self._client)])

    def _by_job(self, script: str, arg: str | int) -> dict[str, str]:
        return {job.decode(): what.decode() for job, what in self._client.run(script, arg)}
