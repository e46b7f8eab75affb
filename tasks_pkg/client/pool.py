"""The handle on a pool."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

from tasks_pkg.client.batch import Batch
from tasks_pkg.client.console import say
from tasks_pkg.client.job import Job
from tasks_pkg.client.shards import Shards
from tasks_pkg.model.errors import InvalidInput, NotFound, suggest
from tasks_pkg.model.options import Options, check_choice, check_queue, named
from tasks_pkg.model.points import Point, check_points, grid
from tasks_pkg.model.record import Record, WorkerInfo
from tasks_pkg.model.shards import Files
from tasks_pkg.model.states import Status
from tasks_pkg.model.targets.calls import Call
from tasks_pkg.model.targets.commands import Line, check_line
from tasks_pkg.model.values.to_json import describe
from tasks_pkg.model.values.units import Duration
from tasks_pkg.service.connection import Connection

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tasks_pkg.service.submit.submission import PreviewRow, Submission

_T = TypeVar("_T")
Target = Callable[..., Any] | str | Sequence[str | os.PathLike[str]]
Points = Iterable[Mapping[str, Any] | Point]


class Pool:
    """The pool at `url`, else JOBYARD_URL's, else the config file's, else the embedded one."""

    def __init__(self, url: str | None = None) -> None:
        self.connection = Connection(url, say)
        self._store = self.connection.store
        self.defaults = Options()

    def __repr__(self) -> str:
        return f"<Pool {self.connection.settings.address}>"

    def options(self, **options: Any) -> Self:
        """The same pool, with these defaults for the jobs submitted through it."""
        other = copy.copy(self)
        other.defaults = self.defaults.updated(options)
        return other

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Job:
        """Run `fn(*args, **kwargs)` on a worker, with the project's code as it is now."""
        return self._submit_one(_call_of(fn, args, kwargs), {})

    def run(
        self,
        command: str | Sequence[str | os.PathLike[str]],
        params: Mapping[str, Any] | None = None,
    ) -> Job:
        """Run argv (a list) or a shell line. `params` fill its {placeholders}, or become flags."""
        return self._submit_one(
            check_line(command), named({} if params is None else params, "params")
        )

    def sweep(self, target: Target, /, **axes: Any) -> Batch:
        """A job for every combination of the lists. `target` is a callable or a command."""
        return self.submit_batch(target, grid(axes))

    def submit_batch(self, target: Target, points: Points) -> Batch:
        """A job for each dict or `Point`. Only what the cache lacks is run."""
        return self._submit_batch(target, points, None)

    def preview(self, target: Target, points: Points) -> "list[PreviewRow]":
        """What `submit_batch` would do with each point. Nothing is written."""
        return self._prepare_batch(target, points, dry=True).preview_rows()

    def map(
        self, fn: Callable[[Any], _T], items: Iterable[Any], chunksize: int | None = None
    ) -> Iterator[_T]:
        """`fn(item)` for each item, in order. Many calls share a job, and only a few run ahead."""
        from tasks_pkg.client.mapping import start_map

        return start_map(self.connection, self.defaults, _call_of(fn, (), {}), items, chunksize)

    def executor(self) -> "Executor":
        """This pool, with its options, for whatever takes a `concurrent.futures.Executor`."""
        from tasks_pkg.client.executor import PoolExecutor

        return PoolExecutor(self)

    def shards(
        self,
        files: Files,
        size: int,
        epochs: int = 1,
        shuffle: int | None = None,
        retries: int = 2,
        timeout: Duration | None = None,
    ) -> Shards:
        """Cut files of records into ranges, for long-lived jobs to pull.

        `files` maps each name to a count or to (start, count). `shuffle` is a seed. `timeout`
        takes a shard back from a slow holder, and may be "auto".
        """
        from tasks_pkg.client.consumers import create_set

        return self.get_shards(
            create_set(self._store, files, size, epochs, shuffle, retries, timeout)
        )

    def get_shards(self, shards_id: str) -> Shards:
        """The set of shards whose id starts so."""
        return Shards(shards_id, _pool=self)

    def list_shards(self) -> list[Shards]:
        """Newest first."""
        return [self.get_shards(each) for each in self._store.shards.all()]

    def get_batch(self, id_or_name: str) -> Batch:
        """The newest batch of this name, or the one whose id starts so."""
        if not isinstance(id_or_name, str):
            raise InvalidInput(f"A batch's id or name is text, not {id_or_name!r:.80}.")
        batch = self._store.batches.resolve(id_or_name)
        return Batch(self.connection, batch, self.defaults.callbacks)

    def list_batches(self) -> list[Batch]:
        """Newest first."""
        return [Batch(self.connection, state.id) for state in self._store.batches.all()]

    def pause(self, queue: str) -> None:
        """Start no more of a queue's jobs. Those that run go on."""
        self._store.queues.pause(check_queue(queue))

    def unpause(self, queue: str) -> None:
        self._store.queues.unpause(check_queue(queue))

    def get_job(self, job_id: str) -> Job:
        """The job with this id, or with an id that starts so."""
        if not isinstance(job_id, str):
            raise InvalidInput(f"A job's id is text, not {job_id!r:.80}.")
        return Job(self.connection, self._store.records.resolve(job_id))

    def list_jobs(
        self,
        *,
        status: str | Iterable[str] = (),
        queue: str | None = None,
        project: str | None = None,
        tag: str | Iterable[str] = (),
        limit: int | None = None,
    ) -> list[Job]:
        """Newest first, the jobs with any of these statuses and all of these tags."""
        found = self._find(status=status, queue=queue, project=project, tag=tag, limit=limit)
        return [Job(self.connection, record.state.id) for record in found]

    def list_workers(self) -> list[WorkerInfo]:
        """The live workers, each with its `name`, `host`, `queues`, `slots`, `jobs` and `state`."""
        return self._store.workers.read()[0]

    def drain(self, worker: str, *, undo: bool = False) -> list[WorkerInfo]:
        """Let the workers of this name, host or id finish their jobs, and take no more."""
        workers = self.list_workers()
        chosen = [
            each
            for each in workers
            if worker in (each.id, each.name, each.host, each.name.partition("@")[0])
        ]
        if not chosen:
            names = [each.name for each in workers]
            raise NotFound(f"There is no live worker {worker!r}. {suggest(worker, names)}")
        for each in chosen:
            self._store.workers.drain(each.id, not undo)
        return chosen

    def _slots(self) -> int:
        """Of the live workers that serve its queue."""
        return sum(each.slots for each in self.list_workers() if self.defaults.queue in each.queues)

    def _find(
        self,
        *,
        status: str | Iterable[str] | None,
        queue: str | None,
        project: str | None,
        tag: str | Iterable[str] | None,
        limit: int | None,
        batch: str | None = None,
    ) -> list[Record]:
        if limit is not None and (not isinstance(limit, int) or limit < 0):
            raise InvalidInput(f"limit={limit!r} will not do. Give a number of jobs.")
        statuses = [check_choice(Status, each, "status") for each in _listed(status)]
        return self._store.records.find(
            statuses=statuses,
            queue=queue,
            project=project,
            tags=_listed(tag),
            batch=batch,
            limit=limit,
        )

    def _submit_one(self, target: Call | Line, params: dict[str, Any]) -> Job:
        # Imported here, since a process that only looks at jobs needs none of it.
        from tasks_pkg.service.submit.submission import Submission

        options = self.defaults
        job = Submission.of(self.connection, options, target, [(params, options)]).job()
        return Job(self.connection, job, options.callbacks)

    def _submit_batch(self, target: Target, points: Points, paused_for: float | None) -> Batch:
        batch = self._prepare_batch(target, points, dry=False).batch(self.defaults, paused_for)
        return Batch(self.connection, batch, self.defaults.callbacks)

    def _prepare_batch(self, target: Target, points: Points, *, dry: bool) -> "Submission":
        from tasks_pkg.service.submit.submission import Submission

        options = self.defaults
        options = options if options.cache else options.updated({"cache": True})
        requests = [(point.params, point.over(options)) for point in check_points(points)]
        what = _call_of(target, (), {}) if callable(target) else check_line(target)
        return Submission.of(self.connection, options, what, requests, dry=dry)


def _call_of(fn: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
    if not callable(fn):
        is_command = isinstance(fn, str | list | tuple)
        mend = "Use run() for a command." if is_command else "Pass the function without calling it."
        raise InvalidInput(f"{describe(fn)} is not callable. {mend}")
    return Call(fn, args, kwargs)


def _listed(value: str | Iterable[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())
