"""Defines the handle on a pool."""

import copy
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from tasks_pkg.client import submitting
from tasks_pkg.client.batch import Batch
from tasks_pkg.client.comparison import Comparable, Comparison
from tasks_pkg.client.display.console import say
from tasks_pkg.client.job import Job
from tasks_pkg.client.shards import Shards
from tasks_pkg.client.submitting import Points, Target, call_of
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import OptionKeywords, Options, named
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.shards import Files
from tasks_pkg.model.sweeps.points import grid
from tasks_pkg.model.targets.commands import check_line
from tasks_pkg.model.values.units import Duration, Moment
from tasks_pkg.service import control, sharing
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import query, search
from tasks_pkg.tables.filters import JobFilter

# The imports inside methods are slow ones, which most programs never need.
if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tasks_pkg.service.submit.submission import PreviewRow
    from tasks_pkg.service.upkeep.doctor import Finding
    from tasks_pkg.service.upkeep.prune import PruneReport
    from tasks_pkg.service.upkeep.usage import PoolUsage
    from tasks_pkg.service.views.owners import SharingView

_T = TypeVar("_T")


class Pool:
    """Submits jobs to a pool, and finds what is in it.

    The pool's address is `url`, or else JOBYARD_URL, or else the one in the config file. With no
    address, the embedded pool is used, and is started if it is down.
    """

    def __init__(self, url: str | None = None) -> None:
        self._connection = Connection(url, say)
        self._options = Options()
        self._given: frozenset[str] = frozenset()
        """The names of the options that were given, which override the project's."""
        self._store = self._connection.store

    def __repr__(self) -> str:
        return f"<Pool {self._connection.settings.address}>"

    def options(self, **options: Unpack[OptionKeywords]) -> Self:
        """Return a handle on the same pool that submits jobs with these options by default."""
        other = copy.copy(self)
        other._options = self._options.updated(options)  # noqa: SLF001
        other._given = self._given.union(options)  # noqa: SLF001
        return other

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Job:
        """Run `fn(*args, **kwargs)` on a worker, with the project's code as it is now."""
        return submitting.submit_job(
            self._connection, self._defaults(), call_of(fn, args, kwargs), {}
        )

    def run(
        self,
        command: str | Sequence[str | os.PathLike[str]],
        params: Mapping[str, Any] | None = None,
    ) -> Job:
        """Run argv (a list) or a shell line. `params` fill its {placeholders}, or become flags."""
        line = check_line(command)
        values = named({} if params is None else params, "params")
        return submitting.submit_job(self._connection, self._defaults(), line, values)

    def sweep(self, target: Target, /, **axes: Any) -> Batch:
        """Run a callable or a command for every combination of the values in these lists."""
        return self.submit_batch(target, grid(axes))

    def submit_batch(self, target: Target, points: Points) -> Batch:
        """Submit a job for each dict or `Point`. Only those that miss the cache are run."""
        return submitting.submit_batch(self._connection, self._defaults(), target, points)

    def preview(self, target: Target, points: Points) -> "list[PreviewRow]":
        """Say what `submit_batch` would do with each point, without writing anything."""
        submission = submitting.prepare_batch(
            self._connection, self._defaults(), target, points, dry=True
        )
        return submission.preview_rows()

    def map(
        self, fn: Callable[[Any], _T], items: Iterable[Any], chunksize: int | None = None
    ) -> Iterator[_T]:
        """Yield `fn(item)` for each item, in order.

        Many calls share one job, and only a few jobs run ahead of the results that you have read.
        """
        from tasks_pkg.client.mapping import start_map

        return start_map(self._connection, self._defaults(), call_of(fn, (), {}), items, chunksize)

    def executor(self) -> "Executor":
        """Return a `concurrent.futures.Executor` that submits to this pool, with its options."""
        from tasks_pkg.client.executor import PoolExecutor

        return PoolExecutor(self._connection, self.submit)

    def shards(
        self,
        files: Files,
        size: int,
        epochs: int = 1,
        shuffle: int | None = None,
        retries: int = 2,
        timeout: Duration | None = None,
    ) -> Shards:
        """Cut files of records into ranges, for long-lived jobs to take one at a time.

        `files` maps each name to a count or to (start, count). `shuffle` is a seed. After
        `timeout`, which may be "auto", a shard is taken back from a slow consumer.
        """
        from tasks_pkg.client.sharding.consumers import create_set

        return self.get_shards(
            create_set(self._connection, files, size, epochs, shuffle, retries, timeout)
        )

    def get_shards(self, shards_id: str) -> Shards:
        """Find a shard set by its id, or by the start of its id."""
        return Shards(shards_id, _connection=self._connection, _options=self._defaults())

    def list_shards(self) -> list[Shards]:
        """List the shard sets, newest first."""
        return [self.get_shards(set_id) for set_id in self._store.shards.all()]

    def get_batch(self, id_or_name: str) -> Batch:
        """Find the newest batch with this name, or else the one whose id starts with it."""
        if not isinstance(id_or_name, str):
            raise InvalidInput(f"A batch's id or name is text, not {id_or_name!r:.80}.")
        batch = self._store.batches.resolve(id_or_name)
        return Batch(self._connection, batch, self._options.callbacks)

    def list_batches(self) -> list[Batch]:
        """List the batches, newest first."""
        return [Batch(self._connection, state.id) for state in self._store.batches.all()]

    def pause(self, queue: str) -> None:
        """Start no more of a queue's jobs. Running jobs continue."""
        control.pause(self._connection, query.Named("queue", queue))

    def unpause(self, queue: str) -> None:
        """Let a queue's jobs start again."""
        control.unpause(self._connection, query.Named("queue", queue))

    def get_job(self, job_id: str) -> Job:
        """Find a job by its id, or by the start of its id."""
        if not isinstance(job_id, str):
            raise InvalidInput(f"A job's id is text, not {job_id!r:.80}.")
        return Job(self._connection, self._store.records.resolve(job_id))

    def list_jobs(
        self,
        *,
        status: str | Iterable[str] = (),
        queue: str | None = None,
        project: str | None = None,
        tag: str | Iterable[str] = (),
        limit: int | None = None,
        where: str | Iterable[str] = (),
        name: str | None = None,
        owner: str | None = None,
        since: Moment | None = None,
        before: Moment | None = None,
    ) -> list[Job]:
        """List the jobs that have any of these statuses and match all the rest, newest first.

        `where` has conditions such as "acc>0.9". `name` may have wildcards. `since` and `before`
        take a date, or an age such as "7d".
        """
        wanted = JobFilter.of(
            status=status,
            queue=queue,
            project=project,
            tag=tag,
            name=name,
            owner=owner,
            since=since,
            before=before,
            where=where,
        )
        return [Job(self._connection, job) for job in search.find_ids(self._store, wanted, limit)]

    def compare(self, *things: Comparable | Iterable[Comparable]) -> Comparison:
        """Put batches and jobs together, for one table or report. Give handles, ids or names."""
        return Comparison(self._connection, things)

    def list_workers(self) -> list[WorkerInfo]:
        """List the live workers. Each has `name`, `host`, `queues`, `slots`, `jobs` and `state`."""
        return self._store.workers.read().workers

    def drain(self, worker: str, *, undo: bool = False) -> list[WorkerInfo]:
        """Let the workers with this name, host or id finish their jobs and take no more."""
        return control.drain(self._connection, worker, undo=undo)

    def sharing(self) -> "SharingView":
        """Return the rules for sharing, and each owner's share, quota and use in the last week."""
        from tasks_pkg.service.views.owners import describe_sharing

        return describe_sharing(self._connection)

    def set_sharing(
        self, *, order: str | None = None, min_run_time: Duration | None = None
    ) -> None:
        """Set the `order` to "fair" or "fifo", or the time before a job may first be preempted."""
        sharing.set_rules(self._connection, order, min_run_time)

    def set_quota(self, owner: str, *, gpus: float | None = None, slots: int | None = None) -> None:
        """Replace the limits on what an owner's jobs may hold at once. None is no limit."""
        sharing.set_quota(self._connection, owner, {"gpus": gpus, "slots": slots})

    def usage(self) -> "PoolUsage":
        """Add up the space that jobs take in Redis and on disk, by project, batch and owner."""
        from tasks_pkg.service.upkeep.usage import measure_usage

        return measure_usage(self._connection, JobFilter())

    def prune(
        self,
        older_than: Duration = "30d",
        *,
        project: str | None = None,
        dry_run: bool = False,
        keep_tags: str | Collection[str] = (),
        files: str | Collection[str] | None = None,
        larger_than: int | str | None = None,
    ) -> "PruneReport":
        """Remove the jobs that ended more than `older_than` ago, and the data that nothing needs.

        It does not ask first. It reports what it removed, or with `dry_run` what it would remove.
        `older_than` is 0, a `timedelta`, or text with a unit, such as "12h". A job with one of
        `keep_tags` is spared. With the patterns `files` or the size `larger_than`, it drops only
        those files, and keeps the jobs.
        """
        from tasks_pkg.service.upkeep.cutoff import Cutoff, parse_age
        from tasks_pkg.service.upkeep.prune_files import FileFilter, pruner_for

        cutoff = Cutoff.of(
            self._connection, parse_age(older_than, "older_than"), project, keep_tags
        )
        pruner = pruner_for(self._connection, cutoff, FileFilter.of(files, larger_than))
        preview = pruner.preview()
        return preview if dry_run else pruner.remove(preview)

    def doctor(self, *checks: str) -> "list[Finding]":
        """Run the named checks on the pool, or all of them, and say how to fix each problem.

        Each finding has its `check`, a `verdict` of "ok", "warning" or "problem", and a `text`.
        """
        from tasks_pkg.service.upkeep.doctor import examine

        return list(examine(self._connection.settings, checks))

    def _defaults(self) -> Options:
        """Return this handle's options, over those that the project has now."""
        from tasks_pkg.service.project_defaults import with_project_defaults

        return with_project_defaults(self._options, self._given)
