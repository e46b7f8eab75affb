"""Creates a shard set, starts its consumers, and notices when they have all failed.

A job's supervisor does none of this for it, so these functions need a connection.
"""

import secrets
from typing import Any

from tasks_pkg.client.batch import Batch
from tasks_pkg.client.display.transfers import transfer_bar
from tasks_pkg.client.submitting import Target
from tasks_pkg.model.errors import InvalidInput, ShardsFailed
from tasks_pkg.model.handles import Dependable
from tasks_pkg.model.options import Options
from tasks_pkg.model.shards import Progress, ShardPlan, check_files, check_integer
from tasks_pkg.model.states import Status
from tasks_pkg.model.sweeps.points import check_points
from tasks_pkg.model.targets.calls import Call
from tasks_pkg.model.targets.commands import check_line
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.units import counted, parse_duration
from tasks_pkg.scheduling.explain import explain_end
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.submit.submission import Submission


def create_set(
    connection: Connection,
    files: Any,
    size: Any,
    epochs: Any,
    shuffle: Any,
    retries: Any,
    timeout: Any,
) -> str:
    """Check the arguments of `Pool.shards`, create the set, and return its id."""
    if isinstance(shuffle, bool):
        shuffle = secrets.randbits(32) if shuffle else None
    plan = ShardPlan(
        files=check_files(files),
        size=check_integer(size, "size", 1),
        epochs=check_integer(epochs, "epochs", 1),
        seed=None if shuffle is None else check_integer(shuffle, "shuffle", 0),
        kind="training",
        version=None,
    )
    if timeout not in (None, "auto"):
        timeout = parse_duration(timeout, "timeout")
        if timeout == 0:
            raise InvalidInput(
                "timeout=0 would take every shard back at once. Leave it out for none."
            )
    return connection.store.shards.create(plan, check_integer(retries, "retries", 0), timeout)


def start_consumers(
    connection: Connection, options: Options, shards: Dependable, target: Target, count: int
) -> Batch:
    """Submit a batch of `count` jobs. A function gets `shards`, and a command gets its id."""
    sets = connection.store.shards
    options = options.updated({"cache": False})
    if options.retries is None:
        # This is enough for one consumer to outlast a shard that kills it on every try.
        options = options.updated({"retries": min(sets.retries(shards.id) + 1, limits.RETRIES)})
    checked = Call(target, (shards,), {}) if callable(target) else check_line(target)
    params = {} if callable(target) else {"shards": shards.id}
    requests = [(point.params, options) for point in check_points([params] * count)]
    with transfer_bar("Uploading") as on_progress:
        submission = Submission.of(connection, options, checked, requests, on_progress=on_progress)
    batch = submission.batch(options, shards=shards.id)
    sets.note_consumers(shards.id, batch)
    return Batch(connection, batch, options.callbacks)


def require_consumers(connection: Connection, set_id: str, progress: Progress) -> None:
    """Raise if all of a stalled set's consumers have ended, and one of the newest batch failed.

    Waiting would then be in vain. If they ended in other ways, this only warns.
    """
    store = connection.patient_store()
    jobs = [job for batch in store.shards.consumers(set_id) for job in store.batches.members(batch)]
    records = list(store.records.get_many(jobs))
    if not records or not all(record.state.status.final for record in records):
        return
    problem = f"No consumer of {set_id} is left, with {counted(progress.todo, 'shard')} to do."
    newest_batch = max(records, key=lambda record: record.state.seq).state.batch
    for record in records:
        if record.state.status is Status.FAILED and record.state.batch == newest_batch:
            raise ShardsFailed(f"{problem} Job {record.state.id}: {explain_end(record)}")
    connection.say_once(f"{problem} Waiting for more; run() starts them.")
