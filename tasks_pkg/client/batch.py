"""The handle on a batch."""

import contextlib
import os
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

from tasks_pkg.client.callbacks import Event, Listener, kind_of
from tasks_pkg.client.job import Job
from tasks_pkg.model.errors import JobyardError, NotFound, WaitTimeout, WrongState, suggest
from tasks_pkg.model.handles import ResultRef
from tasks_pkg.model.record import BatchState, Change, Record
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.text import one_line
from tasks_pkg.model.values.units import Duration, parse_duration
from tasks_pkg.report import table as tables
from tasks_pkg.report.goals import Goal
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.results import value_of

if TYPE_CHECKING:
    import pandas

_FILE_PERIOD = 0.25
_FILE_PAUSE = 10
"""Seconds that a pause by file lasts unless it is renewed, and so outlives a dead client."""


class Batch(ResultRef, Sequence[Job]):
    """The jobs of one submission, in the order of their points. It lives in the pool."""

    kind = "batch"

    def __init__(
        self, connection: Connection, batch_id: str, callbacks: Sequence[Any] = ()
    ) -> None:
        self._connection = connection
        self._store = connection.store
        self.id = batch_id
        self._listener = Listener(callbacks)
        self._announced: str | None = None
        self._last_change = 0.0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Batch) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        with contextlib.suppress(JobyardError):
            state = self._state()
            return f"<Batch {self.id} {one_line(state.name, 60)}: {state.summary}>"
        return f"<Batch {self.id}>"

    def __len__(self) -> int:
        return self._state().size

    def __iter__(self) -> Iterator[Job]:
        return iter(self._jobs())

    @overload
    def __getitem__(self, index: int | str) -> Job: ...
    @overload
    def __getitem__(self, index: slice) -> list[Job]: ...
    def __getitem__(self, index: int | str | slice) -> Job | list[Job]:
        """By position, or by the name that its point gave it."""
        if isinstance(index, slice):
            return self._jobs()[index]
        if not isinstance(index, str):
            return Job(self._connection, self._store.batches.member(self.id, index))
        names = {record.state.name: record.state.id for record in reversed(self._records())}
        if index not in names:
            raise NotFound(f"Batch {self.id} has no job named {index!r}. {suggest(index, names)}")
        return Job(self._connection, names[index])

    @property
    def name(self) -> str:
        return self._state().name

    def counts(self) -> dict[str, int]:
        """How many jobs are in each state, zeros included."""
        return {str(status): count for status, count in self._state().counts.items()}

    def wait(
        self,
        timeout: Duration | None = None,
        *,
        progress: bool = True,
        max: str | None = None,
        min: str | None = None,
        pause_file: str | os.PathLike[str] | None = None,
    ) -> bool:
        """Whether every job ended in time. Callbacks run meanwhile.

        `max` or `min` names the metric whose best value is shown. While `pause_file` exists, no
        more jobs start.
        """
        goal = Goal.of(max, min) if max or min else None
        with contextlib.ExitStack() as stack:
            meter = None
            if progress:
                from tasks_pkg.client.bars import open_bar
                from tasks_pkg.client.progress import Meter

                meter = Meter(goal, stack.enter_context(open_bar()))
            for state, changes in stack.enter_context(
                contextlib.closing(self._watch(timeout, pause_file, with_changes=progress))
            ):
                if meter:
                    completed = [each.job for each in changes if each.status is Status.COMPLETED]
                    meter.update(state, self._store.records.get_many(completed))
        return state.ended == state.size

    def results(self, timeout: Duration | None = None) -> list[Any]:
        """Every job's result, in order. It raises as the first job that did not complete would."""
        if not self.wait(timeout, progress=False):
            raise WaitTimeout(f"{self!r} has not ended yet.")
        jobs = self._store.batches.members(self.id)
        return [
            Job(self._connection, job).result()
            if data is None
            else value_of(self._connection, job, data)
            for job, data in zip(jobs, self._store.outputs.results(jobs), strict=True)
        ]

    def as_completed(self, timeout: Duration | None = None) -> Iterator[Job]:
        """Each job once, as it ends in any way."""
        given: set[str] = set()
        for state, changes in self._watch(timeout, None, with_changes=True):  # noqa: B007
            ended = [each.job for each in changes if each.status.final]
            for record in self._store.records.get_many(ended):
                if record.state.status.final and record.state.id not in given:
                    given.add(record.state.id)
                    yield Job(self._connection, record.state.id)
        if state.ended < state.size:
            raise WaitTimeout(f"{self!r} has not ended yet.")
        # Any whose events the stream has since dropped.
        yield from (job for job in self if job.id not in given and job.status.final)

    def best(self, *, max: str | None = None, min: str | None = None) -> Job:
        """The completed job whose last value of a metric is the greatest, or the least."""
        return Job(self._connection, Goal.of(max, min).require_best(self._records()).state.id)

    def table(
        self, *, sort: str | None = None, descending: bool = False, where: str | Iterable[str] = ()
    ) -> list[dict[str, Any]]:
        """A row for each job. `where` takes conditions such as "acc>0.9" or "status=failed"."""
        return tables.arrange(tables.rows_of(self._records()), sort, descending, where)

    def to_pandas(self) -> "pandas.DataFrame":
        """The table, indexed by job id."""
        try:
            import pandas
        except ImportError:
            raise JobyardError("pandas is not installed. Run: pip install pandas") from None
        return pandas.DataFrame(self.table()).set_index("id")

    def report(
        self, path: str | os.PathLike[str], *, max: str | None = None, min: str | None = None
    ) -> Path:
        """Write one HTML file that works offline. `max` or `min` names the metric that matters."""
        from tasks_pkg.service.reports import write_report

        goal = Goal.of(max, min) if max or min else None
        return write_report(self._store, self._state(), self._records(), goal, os.fspath(path))

    def launch(self) -> Self:
        """Queue its drafts."""
        return self._each(Job.launch, Status.CREATED)

    def stop(self, grace: Duration | None = None) -> Self:
        """Stop every job that has not ended."""
        # The last in line go first, or each freed slot would start one that is about to stop.
        seconds = None if grace is None else parse_duration(grace, "grace")
        order = (Status.CREATED, Status.QUEUED, Status.RUNNING, Status.STOPPING)
        for _ in range(2):  # Again, for any that went from running to queued meanwhile.
            for status in order:
                for job in reversed(self._jobs(status)):
                    job.stop(seconds)
        return self

    def resume(self) -> Self:
        """Queue its stopped and failed jobs again."""
        return self._each(Job.resume, Status.FAILED, Status.STOPPED)

    def pause(self) -> Self:
        """Start no more of its jobs. Those that run go on."""
        self._store.batches.pause(self.id)
        return self

    def unpause(self) -> Self:
        self._store.batches.unpause(self.id)
        return self

    def _size(self) -> int:
        return len(self)

    def _state(self) -> BatchState:
        return self._store.batches.state(self.id)

    def _jobs(self, status: Status | None = None) -> list[Job]:
        return [Job(self._connection, job) for job in self._store.batches.members(self.id, status)]

    def _records(self) -> list[Record]:
        self._state()
        return list(self._store.records.get_many(self._store.batches.members(self.id)))

    def _each(self, act: Any, *statuses: Status) -> Self:
        for record in reversed(self._store.records.find(statuses=statuses, batch=self.id)):
            with contextlib.suppress(WrongState):
                act(Job(self._connection, record.state.id))
        return self

    def _watch(
        self,
        timeout: Duration | None,
        pause_file: str | os.PathLike[str] | None,
        *,
        with_changes: bool,
    ) -> Generator[tuple[BatchState, list[Change]], None, None]:
        """The counts and the new changes, at least once, until the end or the timeout."""
        seconds = None if timeout is None else parse_duration(timeout, "timeout")
        position, paused = "0-0", pause_file is not None
        try:
            for store in self._connection.changes(
                [self.id], seconds, _FILE_PERIOD if pause_file else None
            ):
                if pause_file and os.path.exists(pause_file):
                    store.batches.pause(self.id, seconds=_FILE_PAUSE)
                    paused = True
                elif paused:
                    store.batches.unpause(self.id, timed=True)
                    paused = False
                # The counts are read first, so every change that they count is heard before them.
                state = store.batches.state(self.id)
                changes = list(store.events.changes(self.id, position)) if with_changes else []
                position = changes[-1].position if changes else position
                if self._listener.callbacks:
                    self._call_back(state, store.events.changes(self.id, self._listener.position))
                yield state, changes
                if state.ended == state.size:
                    return
                if state.counts[Status.CREATED] and seconds is None:
                    self._connection.say_once(
                        f"Batch {self.id} has drafts; waiting for their launch."
                    )
                # Lets changes gather, so that a fast batch costs few reads.
                time.sleep(min(0.002 * (state.size - state.ended), 0.1))
        finally:
            if paused:
                self._store.batches.unpause(self.id, timed=True)

    def _call_back(self, state: BatchState, changes: Iterator[Change]) -> None:
        listener = self._listener
        if self._announced is None:
            self._announced = ""
            listener.tell(Event("batch_start", 0, batch=self))
        for change in listener.unheard(changes):
            self._last_change = change.time
            if kind := kind_of(change):
                listener.tell(Event(kind, change.elapsed, Job(self._connection, change.job), self))
        if state.ended == state.size and self._announced != listener.position:
            self._announced = listener.position
            listener.tell(
                Event("batch_finish", max(0, self._last_change - state.created), batch=self)
            )
