"""`Pool.map`: a moving window of jobs, each of which makes a chunk of the calls."""

import contextlib
import itertools
import math
import operator
import pickle
import secrets
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec import structs

from tasks_pkg.client.job import Job
from tasks_pkg.model.errors import InvalidInput, JobFailed, JobyardError
from tasks_pkg.model.options import Options
from tasks_pkg.model.record import Stored
from tasks_pkg.model.shards import whole
from tasks_pkg.model.targets.calls import Call
from tasks_pkg.model.values.to_json import describe
from tasks_pkg.model.values.units import MB
from tasks_pkg.runtime.chunks import BEFORE_THE_ERROR, Results, run_chunk
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.results import own_error
from tasks_pkg.service.submit.cache_keys import is_cached
from tasks_pkg.service.submit.code_bundle import CodeBundle
from tasks_pkg.service.submit.specs import FunctionSpecFactory, SpecMaker
from tasks_pkg.service.submit.submission import (
    Submission,
    refuse_during_import,
    retry_if_files_change,
)

_AIMED_SECONDS = 0.5
_AIMED_BYTES = 4 * MB
_LARGEST_CHUNK = 20_000
_GROWTH = 16


class _Chunk(NamedTuple):
    job: Job
    size: int
    blobs: dict[str, int]
    """Those that hold its items, with their sizes."""


def next_size(last: int, seconds: float, volume: int) -> int:
    """From a chunk's count of items, its time, and the bytes of its items and results."""
    fits = min(_AIMED_SECONDS / max(seconds, 1e-6), _AIMED_BYTES / max(volume, 1), _GROWTH)
    return max(1, min(int(last * fits), _LARGEST_CHUNK))


def start_map(
    connection: Connection, options: Options, call: Call, items: Any, chunksize: object
) -> Iterator[Any]:
    """The first jobs are submitted before this returns, so their code is as it is now."""
    if not isinstance(items, Iterable) and not hasattr(items, "__getitem__"):
        raise InvalidInput(f"{describe(items)} has no items. Give a list, or any iterable.")
    if options.draft:
        raise InvalidInput("A map cannot be a draft. Drop draft=True.")
    fixed = None if chunksize is None else whole(chunksize, "chunksize", 1)
    # Sizes that follow the clock would give other chunks each time, and so no hits.
    results = _Map(connection, options, call, items, fixed or is_cached(options)).results()
    next(results)
    return results


class _Map:
    def __init__(
        self, connection: Connection, options: Options, call: Call, items: Any, fixed: int
    ) -> None:
        self._impatient = connection
        self._connection = connection.patient()
        self._options = options.updated({"name": options.name or f"map of {call.name}"[:200]})
        self._keeps_jobs = is_cached(options)
        self._fixed = self._size = int(fixed)
        self._left = operator.length_hint(items) or math.inf
        self._items = iter(items)
        self._source_error: Exception | None = None
        self._taken = 0
        self._window: deque[_Chunk] = deque()
        self._run = "" if self._keeps_jobs else secrets.token_hex(8)
        refuse_during_import()
        self._maker = retry_if_files_change(self._freeze)
        self._spec_factory = FunctionSpecFactory(
            self._maker,
            Call(run_chunk, (call.function,), {}),
            {},
            self._params([]),
        )
        # It is pickled once, so it must be hashed once too: its globals may change meanwhile.
        identity = self._spec_factory.spec(self._params([]), self._options).identity
        self._of_the_function = {
            name: each for name, each in identity.items() if name == "params.fn"
        }
        self._maker.key_builder.forget()

    def results(self) -> Iterator[Any]:
        try:
            self._fill()
            yield None
            while self._window:
                try:
                    results: Results = self._window[0].job.result()
                except JobFailed as failure:
                    yield from self._before_the_error(self._window.popleft().job)
                    error = own_error(failure)
                    raise error from error.__cause__
                self._learn(self._window[0], results)
                self._remove(self._window.popleft())
                self._fill()
                yield from results.values
            if self._source_error:
                raise self._source_error
        finally:
            with contextlib.suppress(JobyardError):
                while self._window:
                    chunk = self._window.pop()
                    self._remove(chunk._replace(job=Job(self._impatient, chunk.job.id)))

    def _freeze(self) -> SpecMaker:
        frozen = CodeBundle.now(self._connection, self._options, for_command=False)
        frozen.ship()
        return SpecMaker(frozen)

    def _fill(self) -> None:
        workers = self._connection.store.workers.read()[0]
        slots = max(1, sum(each.slots for each in workers if self._options.queue in each.queues))
        while len(self._window) < (self._options.max_parallel or 2 * slots + 2):
            # Towards the end they shrink, so that all the slots finish together.
            size = self._fixed or max(
                1, min(self._size, math.ceil(min(self._left / (2 * slots), 1e9)))
            )
            if not (items := self._take(size)):
                return
            shared = set(self._maker.blobs)
            try:
                spec = self._spec_factory.spec(self._params(items), self._options)
            except InvalidInput as error:
                if not self._taken:
                    raise
                self._source_error, self._items = error, iter(())
                return
            spec = structs.replace(spec, identity=spec.identity | self._of_the_function)
            own = {
                name: len(data) for name, data in self._maker.blobs.items() if name not in shared
            }
            job = Submission(self._connection, self._maker, [spec], dry=False).job()
            self._maker.forget()
            self._window.append(_Chunk(Job(self._connection, job), len(items), own))
            self._taken += len(items)
            self._left = self._left - len(items) if self._left > len(items) else math.inf

    def _params(self, items: list[Any]) -> dict[str, Any]:
        first = 0 if self._keeps_jobs else self._taken
        return {
            "items": items,
            "first": first,
            "run": self._run,
            "in_place": self._options.in_place,
        }

    def _take(self, size: int) -> list[Any]:
        """An error of the iterable is raised in its turn, after the results before it."""
        items: list[Any] = []
        try:
            items.extend(itertools.islice(self._items, size))
        except Exception as error:  # noqa: BLE001 - raised again in results()
            self._source_error, self._items = error, iter(())
        return items

    def _learn(self, chunk: _Chunk, results: Results) -> None:
        [result] = self._connection.store.outputs.results([chunk.job.id])
        volume = result.size if isinstance(result, Stored) else len(result or b"")
        self._size = next_size(chunk.size, results.seconds, volume + sum(chunk.blobs.values()))

    def _remove(self, chunk: _Chunk) -> None:
        if self._keeps_jobs:
            chunk.job.stop()
            return
        chunk.job.delete(force=True)
        for name in chunk.blobs:
            self._connection.store.blobs.delete(name)

    def _before_the_error(self, job: Job) -> list[Any]:
        with contextlib.suppress(Exception):
            content = job._files()[BEFORE_THE_ERROR.format(job.id)].content
            assert content is not None
            return list(pickle.loads(b"".join(self._connection.files.read(content))))
        return []
