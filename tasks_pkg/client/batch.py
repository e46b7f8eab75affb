"""Defines the handle on a batch."""

import contextlib
import os
import time
from collections.abc import Collection, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any, Self, overload

from tasks_pkg.client.callbacks import STREAM_START, Event, Listener, kind_of
from tasks_pkg.client.comparison import Tabulated
from tasks_pkg.client.display.transfers import transfer_bar
from tasks_pkg.client.job import Job
from tasks_pkg.model.errors import JobyardError, NotFound, WaitTimeout, suggest
from tasks_pkg.model.handles import ResultRef
from tasks_pkg.model.pool.batch_state import BatchState
from tasks_pkg.model.record import Change, Record
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.text import one_line
from tasks_pkg.model.values.units import Duration, parse_duration
from tasks_pkg.service import control, labels, moves
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import copying, query
from tasks_pkg.service.reading.results import value_of
from tasks_pkg.tables.goals import Goal

_PAUSE_FILE_PERIOD = 0.25
_PAUSE_FILE_LEASE = 10
"""A pause file pauses a batch for this many seconds at a time, so the pause ends if we die."""


class Batch(ResultRef, Tabulated, Sequence[Job]):
    """Reads and controls the jobs of one submission, which it lists in the order of their points.

    The batch is stored in the pool, so it outlives this handle.
    """

    kind = "batch"

    def __init__(
        self, connection: Connection, batch_id: str, callbacks: Sequence[Any] = ()
    ) -> None:
        self._connection = connection
        self._store = connection.store
        self.id = batch_id
        self._listener = Listener(callbacks)
        self._has_announced_start = False
        self._finish_announced_at: str | None = None
        """The stream's position at the last `batch_finish`. A resumed batch finishes again."""
        self._last_change_time = 0.0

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
        """Find a job by its position, or by the name that its point gave it."""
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
        """This is the name that it was given, or else its function's or script's."""
        return self._state().name

    def counts(self) -> dict[str, int]:
        """Count its jobs in each state, including the states that have none."""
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
        """Wait for every job to end, and return whether they did so in time.

        Callbacks run meanwhile. `max` or `min` names the metric whose best value is shown. While
        `pause_file` exists, no more jobs start.
        """
        goal = Goal.if_given(max, min)
        with contextlib.ExitStack() as stack:
            display = None
            if progress:
                # These import rich, which is slow.
                from tasks_pkg.client.display.bars import open_bar
                from tasks_pkg.client.display.progress import BatchProgress

                display = BatchProgress(goal, stack.enter_context(open_bar()))
            updates = self._watch(timeout, pause_file, with_changes=progress)
            stack.callback(updates.close)
            for state, changes in updates:
                if display:
                    done = [change.job for change in changes if change.status is Status.COMPLETED]
                    display.update(state, self._store.records.get_many(done))
        return state.finished

    def results(self, timeout: Duration | None = None) -> list[Any]:
        """Wait, and return every job's result in order.

        If a job did not complete, this raises the error of the first such job.
        """
        if not self.wait(timeout, progress=False):
            raise WaitTimeout(f"{self!r} has not ended yet.")
        jobs = self._store.batches.members(self.id)
        values = []
        for job, data in zip(jobs, self._store.outputs.results(jobs), strict=True):
            if data is None:
                values.append(Job(self._connection, job).result())
            else:
                values.append(value_of(self._connection, job, data))
        return values

    def as_completed(self, timeout: Duration | None = None) -> Iterator[Job]:
        """Yield each job once, when it ends in any way."""
        yielded: set[str] = set()
        has_ended = False
        for state, changes in self._watch(timeout, None, with_changes=True):
            has_ended = state.finished
            ended = [change.job for change in changes if change.status.final]
            for record in self._store.records.get_many(ended):
                if record.state.status.final and record.state.id not in yielded:
                    yielded.add(record.state.id)
                    yield Job(self._connection, record.state.id)
        if not has_ended:
            raise WaitTimeout(f"{self!r} has not ended yet.")
        # The stream is bounded, so it may have dropped some jobs' events.
        yield from (job for job in self if job.id not in yielded and job.status.final)

    def download(self, path: str | os.PathLike[str], to: str | os.PathLike[str] = ".") -> Path:
        """Copy a path of each job into a folder of `to` that is named by the job's parameters."""
        with transfer_bar("Downloading") as on_progress:
            copied = copying.download_batch(
                self._connection, self.id, os.fspath(path), os.fspath(to), on_progress
            )
        for caveat in copied.caveats:
            self._connection.say_once(caveat)
        return copied.target

    def update(
        self,
        *,
        name: str | None = None,
        note: str | None = None,
        tags: str | Collection[str] | None = None,
        add_tags: str | Collection[str] = (),
        remove_tags: str | Collection[str] = (),
        priority: str | None = None,
        queue: str | None = None,
    ) -> Self:
        """Rename it, or change its jobs as `Job.update` does. Running ones keep their queues."""
        change = labels.check_labels(name, note, tags, add_tags, remove_tags)
        if destination := moves.Move.of(priority, queue):
            moves.move_batch(self._connection, self.id, destination)
        labels.relabel_batch(self._connection, self.id, change)
        return self

    def launch(self) -> Self:
        """Queue its drafts."""
        control.launch_batch(self._connection, self.id)
        return self

    def stop(self, grace: Duration | None = None) -> Self:
        """Stop every job that has not ended."""
        seconds = None if grace is None else parse_duration(grace, "grace")
        control.stop_batch(self._connection, self.id, seconds)
        return self

    def resume(self, queue: str | None = None) -> Self:
        """Queue its stopped and failed jobs again, on their own queues or on this one."""
        control.resume_batch(self._connection, self.id, queue)
        return self

    def reset(self) -> Self:
        """Kill its running jobs, clear what all of them have written, and make them drafts."""
        control.reset_jobs(self._connection, self._store.batches.members(self.id))
        return self

    def delete(self, *, force: bool = False) -> None:
        """Remove it, with its jobs. If any is running, this needs `force`, and kills it."""
        control.delete_batch(self._connection, self.id, force=force)

    def pause(self) -> Self:
        """Start no more of its jobs. Running jobs continue."""
        control.pause(self._connection, query.Named("batch", self.id))
        return self

    def unpause(self) -> Self:
        """Let its jobs start again."""
        control.unpause(self._connection, query.Named("batch", self.id))
        return self

    def _named(self) -> Sequence[query.Named]:
        return [query.Named("batch", self.id)]

    def _job_count(self) -> int:
        return len(self)

    def _state(self) -> BatchState:
        return self._store.batches.state(self.id)

    def _jobs(self) -> list[Job]:
        return [Job(self._connection, job) for job in self._store.batches.members(self.id)]

    def _records(self) -> list[Record]:
        return query.batch_records(self._connection, self.id)

    def _watch(
        self,
        timeout: Duration | None,
        pause_file: str | os.PathLike[str] | None,
        *,
        with_changes: bool,
    ) -> Generator[tuple[BatchState, list[Change]], None, None]:
        """Yield the state and the new changes, at least once, until the end or the timeout."""
        seconds = None if timeout is None else parse_duration(timeout, "timeout")
        period = _PAUSE_FILE_PERIOD if pause_file else None
        position = STREAM_START
        # With a pause file, the batch may have been submitted with a timed pause.
        paused = pause_file is not None
        try:
            for store in self._connection.changes([self.id], seconds, period):
                if pause_file and os.path.exists(pause_file):
                    store.batches.pause(self.id, seconds=_PAUSE_FILE_LEASE)
                    paused = True
                elif paused:
                    store.batches.unpause(self.id, timed=True)
                    paused = False
                # The state is read first, so that the changes include all that it counts.
                state = store.batches.state(self.id)
                changes = list(store.events.changes(self.id, position)) if with_changes else []
                if changes:
                    position = changes[-1].position
                if self._listener.callbacks:
                    unheard = store.events.changes(self.id, self._listener.position)
                    self._run_callbacks(state, unheard)
                yield state, changes
                if state.finished:
                    return
                if state.counts[Status.CREATED] and seconds is None:
                    self._connection.say_once(
                        f"Batch {self.id} has drafts; waiting for their launch."
                    )
                # This lets changes gather, so that a fast batch costs few reads.
                time.sleep(min(0.002 * (state.size - state.ended), 0.1))
        finally:
            if paused:
                self._store.batches.unpause(self.id, timed=True)

    def _run_callbacks(self, state: BatchState, changes: Iterator[Change]) -> None:
        listener = self._listener
        if not self._has_announced_start:
            self._has_announced_start = True
            listener.notify(Event("batch_start", 0, batch=self))
        for change in listener.track(changes):
            self._last_change_time = change.time
            if kind := kind_of(change):
                job = Job(self._connection, change.job)
                listener.notify(Event(kind, change.elapsed, job, self))
        if state.finished and self._finish_announced_at != listener.position:
            self._finish_announced_at = listener.position
            elapsed = max(0, self._last_change_time - state.created)
            listener.notify(Event("batch_finish", elapsed, batch=self))
