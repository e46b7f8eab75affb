"""Measures jobs' keys in Redis, and drops files from the lists of jobs that have ended."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from more_itertools import chunked
from msgspec import Struct, structs

from tasks_pkg.celery_bridge.formats import BACKEND_PREFIX
from tasks_pkg.model.codec import encode
from tasks_pkg.model.places.paths import path_to_bytes
from tasks_pkg.model.record import JobState, Record, Stored
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import PAGE, RedisClient
from tasks_pkg.store.scripting.script import Script


class DroppedFile(Struct, frozen=True):
    path: bytes
    content: bytes | None


class DropFiles(Script, frozen=True):
    job: str
    output: str | None
    attempt_count: int
    sharers: Sequence[str]
    keep_tags: Sequence[str]
    depended_on: Sequence[str]
    """The ids by which other jobs may depend on the output: its sharers, and their batches."""
    files: Sequence[DroppedFile]
    dependents_checked: int = 0


class Space:
    """What the pool's jobs take up."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def in_redis(self, records: Sequence[Record]) -> Iterator[int]:
        """Yield the memory of each job's keys. What jobs share counts for the first of them."""
        counted: set[str] = set()
        for page in chunked(records, PAGE):
            of_each = [list(_keys_of(record, counted)) for record in page]
            commands = [("MEMORY", "USAGE", key) for names in of_each for key in names]
            sizes = iter(self._client.pipeline(commands))
            yield from (sum(filter(None, islice(sizes, len(names)))) for names in of_each)

    def drop_files(
        self,
        sharers: Sequence[JobState],
        files: Mapping[str, Stored | None],
        keep_tags: Sequence[str],
    ) -> bool:
        """Drop these paths and their content. Return False if they must be kept after all.

        `sharers` are the jobs that were seen to have the output, with the one that wrote it first.
        """
        job, ids = sharers[0], [state.id for state in sharers]
        depended_on = [*ids, *{state.batch for state in sharers if state.batch}]
        script = DropFiles(job.id, job.output, len(job.attempts), ids, keep_tags, depended_on, ())
        dropped = [
            DroppedFile(path_to_bytes(path), encode(content) if content else None)
            for path, content in files.items()
        ]
        pages = chunked(dropped, PAGE)
        return all(self._drop(structs.replace(script, files=page)) for page in pages)

    def _drop(self, script: DropFiles) -> bool:
        while isinstance(outcome := self._client.run(script), int):
            script = structs.replace(script, dependents_checked=outcome)
        return bool(outcome == b"dropped")


def _keys_of(record: Record, counted: set[str]) -> Iterator[str]:
    """Yield a job's keys, except those of outputs and logs in `counted`, to which it adds."""
    state = record.state
    yield from (keys.job(state.id), BACKEND_PREFIX + state.id)
    outputs = {state.output or "", state.id if state.has_own_curves else ""} - {""}
    for output in outputs:
        if keys.output(output) not in counted:
            counted.add(keys.output(output))
            yield from (key(output) for key in (keys.output, keys.metrics, keys.files))
            yield from (keys.curve_files(output), keys.moved_points(output))
            for metric in record.curves:
                yield from (keys.curve(output, metric), keys.curve_times(output, metric))
    for attempt in state.logged:
        if keys.log(attempt.token) not in counted:
            counted.add(keys.log(attempt.token))
            yield from (key(attempt.token) for key in (keys.log, keys.log_tail, keys.log_parts))
