"""Reads what workers have lacked for the jobs of a batch, which lacks.lua records."""

from collections.abc import Sequence

from tasks_pkg.model.codec import decode
from tasks_pkg.scheduling.avoidance import BatchLack
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import RedisClient


class Avoidance:
    """What workers have lacked for the jobs of each batch."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def of_batches(self, batches: Sequence[str]) -> dict[str, dict[str, BatchLack]]:
        """Return, for each batch that has lacks, what each worker lacked, by the worker's id."""
        texts = self._client.pipeline([("HGET", keys.batch(batch), "lacks") for batch in batches])
        found = zip(batches, texts, strict=True)
        return {batch: decode(text, dict[str, BatchLack]) for batch, text in found if text}
