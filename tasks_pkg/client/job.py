"""The handle on one job."""

import contextlib
import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from tasks_pkg.client.callbacks import Event, Listener, kind_of
from tasks_pkg.files import downloads
from tasks_pkg.model import metrics
from tasks_pkg.model.codec import decode
from tasks_pkg.model.errors import (
    InvalidInput,
    JobyardError,
    NotFound,
    PoolUnreachable,
    WaitTimeout,
    suggest,
)
from tasks_pkg.model.handles import ResultRef
from tasks_pkg.model.metrics import Metric, Sample
from tasks_pkg.model.options import Options, check_queue
from tasks_pkg.model.record import Attempt, JobFile, JobState, QueueContext, Record
from tasks_pkg.model.spec import Manifest
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.text import one_line
from tasks_pkg.model.values.units import Duration, counted, parse_duration
from tasks_pkg.scheduling.explain import explain
from tasks_pkg.service import logs
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.results import error_of, value_of
from tasks_pkg.store import Store

_LONGEST_LINE = 1_000_000


class Job(ResultRef):
    """A handle holds only the id. Each attribute is read from the pool, and so is current."""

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
            what = one_line(f"{record.state.name}({params})", 100)
            return f"<Job {self.id} {what} {record.state.status}{cached}>"
        return f"<Job {self.id}>"

    @property
    def status(self) -> Status:
        return self._state().status

    @property
    def name(self) -> str:
        return self._state().name

    @property
    def queue(self) -> str:
        return self._state().queue

    @property
    def project(self) -> str:
        return self._state().project

    @property
    def tags(self) -> list[str]:
        return list(self._state().tags)

    @property
    def params(self) -> dict[str, Any]:
        """In JSON's types. A function's argument that has no such form is described in words."""
        return self._record().spec.params

    @property
    def configs(self) -> dict[str, Any]:
        return copy.deepcopy(self._record().spec.options.configs)

    @property
    def cached(self) -> bool:
        """Whether it has another job's result. Its `worker` and `elapsed` are then that job's."""
        return self._state().source is not None

    @property
    def source(self) -> str | None:
        """The id of the job whose result it has, if it is a cache hit."""
        source = self._state().source
        return source.id if source else None

    @property
    def parent(self) -> str | None:
        """The id of the job that it is a clone of."""
        return self._record().spec.parent

    @property
    def attempts(self) -> list[Attempt]:
        """Every run so far, with its `number`, `worker`, `started`, `ended`, `cause`, `detail`."""
        return list(self._state().attempts)

    @property
    def worker(self) -> str | None:
        return self._record().worker

    @property
    def elapsed(self) -> float | None:
        """Seconds of running, over all the attempts since the last clean start."""
        return self._record().elapsed

    @property
    def iterations(self) -> float | None:
        """The last step that it logged."""
        return self._record().step

    @property
    def metrics(self) -> dict[str, Metric]:
        return {name: curve.metric for name, curve in self._record().curves.items()}

    def metric(self, name: str) -> Metric:
        if name not in (known := self.metrics):
            raise NotFound(f"Job {self.id} has logged no metric {name!r}. {suggest(name, known)}")
        return known[name]

    def history(self, name: str) -> list[Sample]:
        """The `(step, value)` pairs of a metric; none if it has not been logged."""
        record = self._record()
        if name not in record.curves or record.state.output is None:
            return []
        packed = self._store.outputs.points(record.state.output, name)
        return metrics.history(record.curves[name], packed) if packed else []

    def wait(self, timeout: Duration | None = None) -> bool:
        """Whether it ended, in any way, within the time."""
        seconds = None if timeout is None else parse_duration(timeout, "timeout")
        for store in self._connection.changes([self.id], seconds):
            status = (state := store.records.state(self.id)).status
            if self._listener.callbacks:
                self._call_back(store, state)
            if status.final:
                return True
            if status is Status.CREATED and seconds is None:
                self._connection.say_once(f"Job {self.id} is a draft; waiting for its launch.")
        return False

    def result(self, timeout: Duration | None = None) -> Any:
        """A function's return value, or the JSON object on a command's last line."""
        while self.wait(timeout):
            [data] = self._store.outputs.results([self.id])
            if data is not None:
                return value_of(self._connection, self.id, data)
            # Any other state means that it has been reset or resumed in between.
            if (record := self._record()).state.status in (Status.FAILED, Status.STOPPED):
                raise error_of(self._connection, record)
        with contextlib.suppress(PoolUnreachable):
            raise WaitTimeout(f"Job {self.id} has not ended yet. {self.why()}")
        raise WaitTimeout(f"Job {self.id} has not ended yet.")

    def why(self) -> str:
        """Why it waits or ended, and why it missed the cache."""
        from tasks_pkg.cache.misses import explain_cache

        record = self._record()
        [ahead] = self._store.queues.count_ahead([record.state])
        reason = explain(record, QueueContext(*self._store.workers.read(), ahead))
        return "\n".join([reason, *explain_cache(self._store, record)])

    def logs(self, tail: int | None = None, *, attempt: int | None = None) -> str:
        """The output of the latest attempt, or of the one with that number."""
        if tail is not None and (not isinstance(tail, int) or tail < 0):
            raise InvalidInput(f"tail={tail!r} will not do. Give a number of lines.")
        if (chosen := self._attempt(attempt)) is None:
            return ""
        if tail is None:
            return "".join(logs.read_all(self._connection, chosen))
        return logs.read_tail(self._connection, chosen, tail)

    def follow(self) -> Iterator[str]:
        """Lines of output as they come, each with its newline, until the job ends."""
        rest = ""
        for text, _ in logs.follow(self._connection, self.id):
            *lines, rest = (rest + text).split("\n")
            yield from (f"{line}\n" for line in lines)
            if len(rest) > _LONGEST_LINE:
                yield rest
                rest = ""
        if rest:
            yield rest

    def files(self) -> list[str]:
        """What it created or changed, relative to the folder that it ran in."""
        return list(self._files())

    def download(self, path: str | os.PathLike[str], to: str | os.PathLike[str] = ".") -> Path:
        """Copy a file, a folder or a pattern's matches, as `cp -r` would. "." means all."""
        files = self._connection.files
        return downloads.download(files, self._files(), os.fspath(path), os.fspath(to))[0]

    def left_out(self) -> dict[str, str]:
        """The paths of the project that were not shipped, each with the reason."""
        snapshot = self._record().spec.origin.snapshot
        return decode(self._store.blobs.get(snapshot), Manifest).left_out if snapshot else {}

    def packages(self) -> dict[str, str]:
        """The versions of the packages that were installed where it completed."""
        listing = self._store.outputs.packages(self._state().output or "")
        if not listing or self._store.blobs.missing([listing]):
            return {}
        return decode(self._store.blobs.get(listing), dict[str, str])

    def clone(
        self,
        params: Mapping[str, Any] | None = None,
        configs: Mapping[str, Any] | None = None,
        *,
        current_code: bool = False,
        **options: Any,
    ) -> "Job":
        """A draft of the same job, with its frozen code, and these in place of what it had."""
        from tasks_pkg.service.submit.clones import clone

        changes = options | ({} if configs is None else {"configs": configs})
        job = clone(self._connection, self._record(), params, changes, current_code)
        return Job(
            self._connection,
            job,
            Options().updated({"callbacks": options.get("callbacks")}).callbacks,
        )

    def run_here(self) -> Self:
        """Run a draft in this terminal, with its input attached, and return when it has ended."""
        from tasks_pkg.service.run_here import run_here

        run_here(self._connection, self.id)
        return self

    def launch(self, queue: str | None = None) -> Self:
        """Queue a draft."""
        from tasks_pkg.cache.lookup import CacheLookup

        queue = None if queue is None else check_queue(queue)
        decision = CacheLookup(self._store).decide(
            self._record().spec, self._connection.settings.home
        )
        self._store.jobs.launch(self.id, queue, decision)
        return self

    def stop(self, grace: Duration | None = None) -> Self:
        """Stop it, and return at once. A running job has `grace` between SIGTERM and SIGKILL."""
        self._store.jobs.stop(self.id, None if grace is None else parse_duration(grace, "grace"))
        return self

    def resume(self) -> Self:
        """Queue a stopped or failed job again."""
        self._store.jobs.resume(self.id)
        return self

    def reset(self) -> Self:
        """Kill it if it runs, clear its result, metrics, files and times, and make it a draft."""
        self._store.jobs.reset(self.id)
        self._connection.empty_trash()
        return self

    def delete(self, *, force: bool = False) -> None:
        """Remove it, with its logs and files. A running job needs `force`, and is killed."""
        self._store.jobs.delete(self.id, force=force)
        self._connection.empty_trash()

    def _state(self) -> JobState:
        return self._store.records.state(self.id)

    def _record(self) -> Record:
        return self._store.records.get(self.id)

    def _call_back(self, store: Store, state: JobState) -> None:
        listener = self._listener
        if listener.position == "0-0":
            listener.position = f"{int(1000 * state.created) - 2}-0"
        for change in listener.unheard(store.events.changes(None, listener.position)):
            if change.job == self.id and (kind := kind_of(change)):
                listener.tell(Event(kind, change.elapsed, self))

    def _files(self) -> dict[str, JobFile]:
        record = self._record()
        files = self._store.outputs.files(record.state.output)
        return downloads.as_seen_from(record.spec.origin.folder, files)

    def _attempt(self, number: int | None) -> Attempt | None:
        attempts = self._state().logged
        if number is None:
            return attempts[-1] if attempts else None
        if number not in range(1, len(attempts) + 1):
            had = counted(len(attempts), "attempt")
            raise NotFound(f"Job {self.id} has no attempt {number!r}. It has had {had}, from 1.")
        return attempts[number - 1]
