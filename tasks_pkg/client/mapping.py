"""Implements `Pool.map` as a moving window of jobs, each of which makes a chunk of the calls."""

import contextlib
import itertools
import math
import operator
import secrets
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec import structs

from tasks_pkg.client.job import Job
from tasks_pkg.model.errors import InvalidInput, JobFailed, JobyardError
from tasks_pkg.model.options import Options
from tasks_pkg.model.record import Stored
from tasks_pkg.model.shards import check_integer
from tasks_pkg.model.targets.calls import Call
from tasks_pkg.model.values.to_json import describe
from tasks_pkg.model.values.units import MB
from tasks_pkg.runtime.chunks import BEFORE_THE_ERROR, Results, run_chunk
from tasks_pkg.service import control
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import outputs, query
from tasks_pkg.service.reading.results import own_error, unpickle
from tasks_pkg.service.submit.cache_keys import is_cached
from tasks_pkg.service.submit.code_bundle import CodeBundle
from tasks_pkg.service.submit.specs import FunctionSpecFactory, SpecMaker
from tasks_pkg.service.submit.submission import (
    Submission,
    refuse_during_import,
    retry_if_files_change,
)

_TARGET_SECONDS = 0.5
_TARGET_BYTES = 4 * MB
_LARGEST_CHUNK = 20_000
_LARGEST_GROWTH = 16


class _Chunk(NamedTuple):
    """Describes a job that has been submitted for some of the items."""

    job: str
    size: int
    blobs: dict[str, int]
    """The blobs that hold its items, with their sizes."""


def next_size(last: int, seconds: float, volume: int) -> int:
    """Choose a chunk's size from the last one's size, time, and bytes of items and results."""
    growth = min(
        _TARGET_SECONDS / max(seconds, 1e-6), _TARGET_BYTES / max(volume, 1), _LARGEST_GROWTH
    )
    return max(1, min(int(last * growth), _LARGEST_CHUNK))


def start_map(
    connection: Connection, options: Options, call: Call, items: Any, chunksize: object
) -> Iterator[Any]:
    """Start a map, and return the iterator of its results.

    The first jobs are submitted before this returns, so the map runs the code as it is now.
    """
    if not isinstance(items, Iterable) and not hasattr(items, "__getitem__"):
        raise InvalidInput(f"{describe(items)} has no items. Give a list, or any iterable.")
    if options.draft:
        raise InvalidInput("A map cannot be a draft. Drop draft=True.")
    fixed_size = None
    if chunksize is not None:
        fixed_size = check_integer(chunksize, "chunksize", 1)
    elif is_cached(options):
        fixed_size = 1  # Sizes that follow the clock would differ each time, and so never hit.
    results = _Map(connection, options, call, items, fixed_size).results()
    next(results)
    return results


class _Map:
    """Runs one call of `Pool.map`. Without `fixed_size`, it sizes each chunk from the last."""

    def __init__(
        self,
        connection: Connection,
        options: Options,
        call: Call,
        items: Any,
        fixed_size: int | None,
    ) -> None:
        self._connection = connection.patient()
        self._cleanup_connection = connection
        """Cleaning up uses this, so that it does not wait out an outage."""
        self._options = options.updated({"name": options.name or f"map of {call.name}"[:200]})
        self._keeps_jobs = is_cached(options)
        self._fixed_size = fixed_size
        self._measured_size = 1
        self._items_left: int | None = operator.length_hint(items) or None
        self._items = iter(items)
        self._items_error: Exception | None = None
        self._items_taken = 0
        self._window: deque[_Chunk] = deque()
        self._run = "" if self._keeps_jobs else secrets.token_hex(8)
        refuse_during_import()
        self._maker = retry_if_files_change(self._ship_code)
        self._spec_factory = FunctionSpecFactory(
            self._maker, Call(run_chunk, (call.function,), {}), {}, self._params([])
        )
        # The function is pickled once, so it is hashed once too: its globals may change meanwhile.
        identity = self._spec_factory.spec(self._params([]), self._options).identity
        self._function_identity = {
            name: digest for name, digest in identity.items() if name == "params.fn"
        }
        self._maker.key_builder.forget()

    def results(self) -> Iterator[Any]:
        """Submit the first jobs and yield None, and then yield each result."""
        try:
            self._fill_window()
            yield None
            while self._window:
                try:
                    results: Results = Job(self._connection, self._window[0].job).result()
                except JobFailed as failure:
                    yield from self._results_before_error(self._window.popleft().job)
                    error = own_error(failure)
                    raise error from error.__cause__
                self._measure(self._window[0], results)
                self._discard(self._connection, self._window.popleft())
                self._fill_window()
                yield from results.values
            if self._items_error:
                raise self._items_error
        finally:
            with contextlib.suppress(JobyardError):
                for chunk in control.in_stop_order(self._window):
                    self._discard(self._cleanup_connection, chunk)

    def _ship_code(self) -> SpecMaker:
        bundle = CodeBundle.now(self._connection, self._options, for_command=False)
        bundle.ship()
        return SpecMaker(self._connection, bundle)

    def _fill_window(self) -> None:
        slots = max(1, query.count_slots(self._connection, self._options.queue))
        while len(self._window) < (self._options.max_parallel or 2 * slots + 2):
            items = self._take(self._chunk_size(slots))
            if not items:
                return
            shared_blobs = set(self._maker.blobs)
            try:
                spec = self._spec_factory.spec(self._params(items), self._options)
            except InvalidInput as error:
                if not self._items_taken:
                    raise
                self._end_with(error)
                return
            spec = structs.replace(spec, identity=spec.identity | self._function_identity)
            own_blobs = {
                name: len(data)
                for name, data in self._maker.blobs.items()
                if name not in shared_blobs
            }
            job = Submission(self._connection, self._maker, [spec], dry=False).job()
            self._maker.forget()
            self._window.append(_Chunk(job, len(items), own_blobs))
            self._count_taken(len(items))

    def _chunk_size(self, slots: int) -> int:
        if self._fixed_size:
            return self._fixed_size
        if self._items_left is None:
            return self._measured_size
        # Chunks shrink towards the end, so that all the slots finish together.
        return min(self._measured_size, math.ceil(self._items_left / (2 * slots)))

    def _count_taken(self, count: int) -> None:
        self._items_taken += count
        if self._items_left is not None and self._items_left > count:
            self._items_left -= count
        else:  # The length was only a hint, so there may be any number more.
            self._items_left = None

    def _params(self, items: list[Any]) -> dict[str, Any]:
        return {
            "items": items,
            "first": 0 if self._keeps_jobs else self._items_taken,
            "run": self._run,
            "in_place": self._options.in_place,
        }

    def _take(self, size: int) -> list[Any]:
        items: list[Any] = []
        try:
            items.extend(itertools.islice(self._items, size))
        except Exception as error:  # noqa: BLE001 - results() raises it
            self._end_with(error)
        return items

    def _end_with(self, error: Exception) -> None:
        """Take no more items, and raise this error after the results of the items before it."""
        self._items_error = error
        self._items = iter(())

    def _measure(self, chunk: _Chunk, results: Results) -> None:
        [result] = self._connection.store.outputs.results([chunk.job])
        result_bytes = result.size if isinstance(result, Stored) else len(result or b"")
        volume = result_bytes + sum(chunk.blobs.values())
        self._measured_size = next_size(chunk.size, results.seconds, volume)

    def _discard(self, connection: Connection, chunk: _Chunk) -> None:
        """Delete a chunk's job and items. A job that the cache should keep is only stopped."""
        if self._keeps_jobs:
            control.stop(connection, chunk.job)
            return
        control.delete(connection, chunk.job, force=True)
        for blob in chunk.blobs:
            connection.store.blobs.delete(blob)

    def _results_before_error(self, job: str) -> list[Any]:
        """Load the results that a failed chunk had so far, if it managed to save them."""
        with contextlib.suppress(Exception):
            files = outputs.list_files(self._connection, query.get_record(self._connection, job))
            if content := files[BEFORE_THE_ERROR.format(job)].content:
                data = b"".join(self._connection.files.read(content))
                return list(unpickle(self._connection, job, data))
        return []
