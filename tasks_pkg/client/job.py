"""Defines the handle on one job."""

import contextlib
import copy
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, overload

from tasks_pkg.client.callbacks import Event, Listener, kind_of
from tasks_pkg.client.display.transfers import transfer_bar
from tasks_pkg.model.errors import (
    InvalidInput,
    JobyardError,
    NotFound,
    PoolUnreachable,
    WaitTimeout,
    suggest,
)
from tasks_pkg.model.handles import ResultRef
from tasks_pkg.model.metrics import Metric, Sample, TimedSample
from tasks_pkg.model.options import Options
from tasks_pkg.model.record import Attempt, JobFile, JobState, Record
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.text import one_line
from tasks_pkg.model.values.units import Duration, parse_duration
from tasks_pkg.service import control, labels, moves
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.explain import explain_job
from tasks_pkg.service.reading import copying, curves, environments, logs, outputs
from tasks_pkg.service.reading.results import error_of, value_of
from tasks_pkg.service.views.diffs import JobDiff
from tasks_pkg.store import Store


class Job(ResultRef):
    """Reads and controls one job.

    It holds only the job's id. Each attribute is read from the pool, and so is always current.
    """

    kind = "job"

    def __init__(self, connection: Connection, job_id: str, callbacks: Sequence[Any] = ()) -> None:
        self._connection = connection
        self._store = connection.store
        self.id = job_id
        self._listener = Listener(callbacks)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        with contextlib.suppress(JobyardError):
            record = self._record()
            params = ", ".join(f"{name}={value!r}" for name, value in record.spec.params.items())
            cached = " (cached)" if record.state.source else ""
            call = one_line(f"{record.state.name}({params})", 100)
            return f"<Job {self.id} {call} {record.state.status}{cached}>"
        return f"<Job {self.id}>"

    @property
    def status(self) -> Status:
        """This is where the job is in its life."""
        return self._state().status

    @property
    def name(self) -> str:
        """This is the name that it was given, or else its function's or script's."""
        return self._state().name

    @property
    def queue(self) -> str:
        """This is the queue that it was submitted to or launched on."""
        return self._state().queue

    @property
    def project(self) -> str:
        """This is its project's label, which by default is the name of the project's folder."""
        return self._state().project

    @property
    def tags(self) -> list[str]:
        """These are the tags that it was given."""
        return list(self._state().tags)

    @property
    def note(self) -> str | None:
        """This is the free text that it was given, if any."""
        return self._state().note

    @property
    def owner(self) -> str | None:
        """This is who submitted it. It is None for a job that Jobyard 0.1 submitted."""
        return self._state().owner

    @property
    def params(self) -> dict[str, Any]:
        """These are its parameters in JSON's types. Any other argument is described in words."""
        return self._record().spec.params

    @property
    def configs(self) -> dict[str, Any]:
        """This is a copy of the configs that it was given."""
        return copy.deepcopy(self._record().spec.options.configs)

    @property
    def cached(self) -> bool:
        """This says whether it is a cache hit. A hit has its source's `worker` and `elapsed`."""
        return self._state().source is not None

    @property
    def source(self) -> str | None:
        """This is the id of the job whose result it has, if it is a cache hit."""
        source = self._state().source
        return source.id if source else None

    @property
    def parent(self) -> str | None:
        """This is the id of the job that it was cloned from, if any."""
        return self._record().spec.parent

    @property
    def attempts(self) -> list[Attempt]:
        """These are its runs so far.

        Each has `number`, `worker`, `started`, `ended`, `cause`, `detail`, `peak` and `gpu_peak`.
        """
        return list(self._state().attempts)

    @property
    def worker(self) -> str | None:
        """This is the name of the worker that ran it last, if it has started."""
        return self._record().worker

    @property
    def elapsed(self) -> float | None:
        """This is its running time in seconds, over all attempts since its last clean start."""
        return self._record().elapsed

    @property
    def iterations(self) -> float | None:
        """This is the last step that it logged."""
        return self._record().step

    @property
    def metrics(self) -> dict[str, Metric]:
        """These are the `min`, `max` and `last` values of each metric that it has logged."""
        return {name: curve.metric for name, curve in self._record().curves.items()}

    def metric(self, name: str) -> Metric:
        """Return the `min`, `max` and `last` values of one metric."""
        if name not in (known := self.metrics):
            raise NotFound(f"Job {self.id} has logged no metric {name!r}. {suggest(name, known)}")
        return known[name]

    @overload
    def history(self, name: str, *, points: int | None = None) -> list[Sample]: ...
    @overload
    def history(
        self, name: str, *, points: int | None = None, times: Literal[True]
    ) -> list[TimedSample]: ...
    def history(self, name: str, *, points: int | None = None, times: bool = False) -> list[Any]:
        """Return a metric's `(step, value)` pairs, or an empty list if it has not been logged.

        With `points`, there are at most that many, and every spike is among them. With `times`,
        each is `(step, value, time)`.
        """
        record = self._record()
        found = curves.history(self._connection, record, name, points)
        if record.state.status is Status.COMPLETED and record.curves and name not in record.curves:
            self._connection.say_once(
                f"No metric {name!r} was logged. {suggest(name, record.curves)}"
            )
        return found.timed_samples() if times else found.samples()

    def wait(self, timeout: Duration | None = None) -> bool:
        """Wait for the job to end in any way, and return whether it did so in time."""
        seconds = None if timeout is None else parse_duration(timeout, "timeout")
        for store in self._connection.changes([self.id], seconds):
            state = store.records.state(self.id)
            if self._listener.callbacks:
                self._run_callbacks(store, state)
            if state.status.final:
                return True
            if state.status is Status.CREATED and seconds is None:
                self._connection.say_once(f"Job {self.id} is a draft; waiting for its launch.")
        return False

    def result(self, timeout: Duration | None = None) -> Any:
        """Wait, and return a function's value, or the JSON object on a command's last line."""
        while self.wait(timeout):
            [data] = self._store.outputs.results([self.id])
            if data is not None:
                return value_of(self._connection, self.id, data)
            # Any other status means that it has been reset or resumed since the wait ended.
            if (record := self._record()).state.status in (Status.FAILED, Status.STOPPED):
                raise error_of(self._connection, record)
        with contextlib.suppress(PoolUnreachable):
            raise WaitTimeout(f"Job {self.id} has not ended yet. {self.why()}")
        raise WaitTimeout(f"Job {self.id} has not ended yet.")

    def why(self) -> str:
        """Say why it is waiting or why it ended, and why it missed the cache."""
        return explain_job(self._connection, self._record())

    def logs(self, tail: int | None = None, *, attempt: int | None = None) -> str:
        """Return the output of the latest attempt, or of the one with this number."""
        logs.check_tail(tail)
        chosen = logs.find_attempt(self._connection, self.id, attempt)
        return "".join(logs.read(self._connection, chosen, tail)) if chosen else ""

    def follow(self) -> Iterator[str]:
        """Yield lines of output as they arrive, each with its newline, until the job ends."""
        lines = logs.LineSplitter()
        for update in logs.follow(self._connection, self.id):
            yield from lines.feed(update.text)
        yield from lines.close()

    def files(self) -> list[str]:
        """List the files that it created or changed, relative to the folder that it ran in."""
        return list(self._files())

    def download(self, path: str | os.PathLike[str], to: str | os.PathLike[str] = ".") -> Path:
        """Copy a file, a folder or a pattern's matches, as `cp -r` would. "." means all."""
        path, to = os.fspath(path), os.fspath(to)
        with transfer_bar("Downloading") as on_progress:
            return copying.download(self._connection, self.id, path, to, on_progress).target

    def left_out(self) -> dict[str, str]:
        """Return the project's paths that were not shipped, each with the reason."""
        return outputs.left_out(self._connection, self._record())

    def packages(self) -> dict[str, str]:
        """Return the versions of the packages that were installed where it completed."""
        return outputs.packages(self._connection, self._record())

    def lock_file(self, to: str | os.PathLike[str] | None = None) -> str:
        """Return its environment as a requirements file, and write that to `to` if it is given."""
        return environments.lock_file(self._connection, self._record(), Path(to) if to else None)

    def checkout(self, to: str | os.PathLike[str]) -> Path:
        """Write the code that ran to a new folder, with its lock file and a script to rerun it."""
        from tasks_pkg.service.provenance.checkout import checkout  # It is slow to import.

        written = checkout(self._connection, self.id, os.fspath(to))
        for caveat in written.caveats:
            self._connection.say_once(caveat)
        return written.root

    def diff(self, other: "Job | str") -> JobDiff:
        """Return what differs between this job and another, which may be given by its id."""
        from tasks_pkg.service.provenance.diff import diff_jobs  # It is slow to import.

        if not isinstance(other, Job | str):
            raise InvalidInput(f"{other!r:.80} is not a job. Give a job or its id.")
        other_id = other.id if isinstance(other, Job) else self._store.records.resolve(other)
        return diff_jobs(self._connection, self.id, other_id)

    def clone(
        self,
        params: Mapping[str, Any] | None = None,
        configs: Mapping[str, Any] | None = None,
        *,
        current_code: bool = False,
        **options: Any,
    ) -> "Job":
        """Make a draft with the same snapshot, and with these values in place of this job's."""
        from tasks_pkg.service.submit.clones import clone  # It is slow to import.

        if configs is not None:
            options["configs"] = configs
        with transfer_bar("Uploading") as on_progress:
            job = clone(
                self._connection, self._record(), params, options, current_code, on_progress
            )
        callbacks = Options().updated({"callbacks": options.get("callbacks")}).callbacks
        return Job(self._connection, job, callbacks)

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
        """Change its labels, or its priority or queue unless it is running or has completed.

        `tags` replaces all its tags, and an empty `note` removes the note.
        """
        change = labels.check_labels(name, note, tags, add_tags, remove_tags)
        if destination := moves.Move.of(priority, queue):
            moves.move(self._connection, self.id, destination)
        labels.relabel(self._connection, self.id, change)
        return self

    def run_here(self) -> Self:
        """Run a draft in this terminal, with its input attached, and return when it has ended."""
        from tasks_pkg.service.run_here import run_here  # It is slow to import.

        run_here(self._connection, self.id)
        return self

    def launch(self, queue: str | None = None) -> Self:
        """Queue a draft, on its own queue or on this one."""
        control.launch(self._connection, self.id, queue)
        return self

    def stop(self, grace: Duration | None = None) -> Self:
        """Stop it, and return at once. A running job has `grace` between SIGTERM and SIGKILL."""
        seconds = None if grace is None else parse_duration(grace, "grace")
        control.stop(self._connection, self.id, seconds)
        return self

    def resume(self, queue: str | None = None) -> Self:
        """Queue a stopped or failed job again, on its own queue or on this one."""
        control.resume(self._connection, self.id, queue)
        return self

    def reset(self) -> Self:
        """Kill it if it runs, clear its result, metrics, files and times, and make it a draft."""
        control.reset(self._connection, self.id)
        return self

    def delete(self, *, force: bool = False) -> None:
        """Remove it, with its logs and files. A running job needs `force`, and is killed."""
        control.delete(self._connection, self.id, force=force)

    def _state(self) -> JobState:
        return self._store.records.state(self.id)

    def _record(self) -> Record:
        return self._store.records.get(self.id)

    def _files(self) -> dict[str, JobFile]:
        return outputs.list_files(self._connection, self._record())

    def _run_callbacks(self, store: Store, state: JobState) -> None:
        listener = self._listener
        listener.skip_to(state.created)
        for change in listener.track(store.events.changes(None, listener.position)):
            if change.job == self.id and (kind := kind_of(change)):
                listener.notify(Event(kind, change.elapsed, self))
