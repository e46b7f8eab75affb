"""What only a client does for shards: making a set, and starting and minding its consumers."""

import secrets
from typing import TYPE_CHECKING, Any

from tasks_pkg.client.batch import Batch
from tasks_pkg.model.errors import InvalidInput, ShardsFailed
from tasks_pkg.model.points import check_points
from tasks_pkg.model.shards import Plan, Progress, check_files, whole
from tasks_pkg.model.states import Status
from tasks_pkg.model.targets.calls import Call
from tasks_pkg.model.targets.commands import check_line
from tasks_pkg.model.values.units import counted, parse_duration
from tasks_pkg.scheduling.explain import explain_end
from tasks_pkg.service.submit.submission import Submission
from tasks_pkg.store import Store

if TYPE_CHECKING:
    from tasks_pkg.client.pool import Pool, Target
    from tasks_pkg.client.shards import Shards


def create_set(
    store: Store, files: Any, size: Any, epochs: Any, shuffle: Any, retries: Any, timeout: Any
) -> str:
    if isinstance(shuffle, bool):
        shuffle = secrets.randbits(32) if shuffle else None
    plan = Plan(
        check_files(files),
        whole(size, "size", 1),
        whole(epochs, "epochs", 1),
        None if shuffle is None else whole(shuffle, "shuffle", 0),
        "training",
        None,
    )
    if timeout not in (None, "auto") and not (timeout := parse_duration(timeout, "timeout")):
        raise InvalidInput("timeout=0 would take every shard back at once. Leave it out for none.")
    return store.shards.create(plan, whole(retries, "retries", 0), timeout)


def start_consumers(pool: "Pool", shards: "Shards", target: "Target", count: int) -> Batch:
    sets, options = pool._store.shards, pool.defaults.updated({"cache": False})
    if options.retries is None:
        # Enough for one consumer to outlast a shard that kills it each time.
        options = options.updated({"retries": min(sets.retries(shards.id) + 1, 1000)})
    what = Call(target, (shards,), {}) if callable(target) else check_line(target)
    points = check_points({} if callable(target) else {"shards": shards.id} for _ in range(count))
    submission = Submission.of(
        pool.connection, options, what, [(point.params, options) for point in points]
    )
    batch = submission.batch(options, shards=shards.id)
    sets.note_consumers(shards.id, batch)
    return Batch(pool.connection, batch, options.callbacks)


def require_consumers(pool: "Pool", set_id: str, progress: Progress) -> None:
    """For a set that stands still. If its consumers have failed, waiting would be in vain."""
    store = pool.connection.patient_store()
    batches = store.shards.consumers(set_id)
    records = list(
        store.records.get_many([job for batch in batches for job in store.batches.members(batch)])
    )
    if not records or not all(record.state.status.final for record in records):
        return
    left = f"No consumer of {set_id} is left, with {counted(progress.todo, 'shard')} to do."
    newest = max(records, key=lambda record: record.state.seq).state.batch
    for record in records:
        if record.state.status is Status.FAILED and record.state.batch == newest:
            raise ShardsFailed(f"{left} Job {record.state.id}: {explain_end(record)}")
    pool.connection.say_once(f"{left} Waiting for more; run() starts them.")
