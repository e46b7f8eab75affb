"""Says why jobs wait or have ended. It reads the facts, and scheduling/explain.py words them."""

from collections.abc import Sequence

from tasks_pkg.model.record import QueueContext, Record
from tasks_pkg.scheduling.explain import explain
from tasks_pkg.service.connection import Connection


def explain_states(connection: Connection, records: Sequence[Record]) -> list[str]:
    """Say why each job is in its state, with two reads however many jobs there are."""
    workers, monitored = connection.store.workers.read()
    counts_ahead = connection.store.queues.count_ahead([record.state for record in records])
    return [
        explain(record, QueueContext(workers, monitored, ahead))
        for record, ahead in zip(records, counts_ahead, strict=True)
    ]


def explain_job(connection: Connection, record: Record) -> str:
    """Say why a job is in its state, and why it missed the cache."""
    from tasks_pkg.cache.misses import explain_cache  # A listing does not need this slow import.

    [reason] = explain_states(connection, [record])
    return "\n".join([reason, *explain_cache(connection.store, record)])
