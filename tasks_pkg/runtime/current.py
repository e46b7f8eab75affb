"""Gives a job its own view of itself, in a function or in any Python that the job starts."""

import contextlib
import functools
import gc
import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tasks_pkg.model import errors
from tasks_pkg.model.errors import FileUnavailable, InvalidInput
from tasks_pkg.model.values.to_json import describe, number, plain
from tasks_pkg.runtime.process_tree import stops
from tasks_pkg.runtime.process_tree.stops import StopRequested as StopRequested
from tasks_pkg.runtime.threads import stage_variables
from tasks_pkg.runtime.tracing.jobyard_loggers import local_rank
from tasks_pkg.runtime.wire import protocol
from tasks_pkg.runtime.wire.channel import LONGEST_NAME, Channel, close_idle_connections
from tasks_pkg.runtime.wire.messages import Kind

if TYPE_CHECKING:
    from pathlib import Path

_Callback = TypeVar("_Callback", bound=Callable[[], object])

LOADING_VARIABLE = "JOBYARD_LOADING"
"""This is set while a job imports its function's module, which must not submit that job again."""


class CurrentJob:
    """Lets a job log metrics, save files, name its stages and handle a stop.

    Outside a job `id` is None and the methods do nothing, so the same code runs on its own.
    """

    def __init__(self) -> None:
        address = os.environ.get(protocol.CHANNEL_VARIABLE)
        self._channel = Channel(address) if address else None
        env = os.environ if address else {}
        self.id: str | None = env.get("JOBYARD_JOB_ID")
        self.attempt = int(env.get("JOBYARD_ATTEMPT", 1))
        self._params_json = env.get("JOBYARD_PARAMS", "{}")
        self._skipped_metrics: set[str] = set()

    @functools.cached_property
    def params(self) -> dict[str, Any]:
        """The job's parameters. In a function's own process they are its real arguments."""
        if _read_params:
            return _read_params()
        if not self._channel and (rerun := read_rerun()):
            return rerun.params
        return dict(json.loads(self._params_json))

    @property
    def configs(self) -> dict[str, Any]:
        """The job's configs, as text or dicts. Each is also a file in $JOBYARD_CONFIGS."""
        configs, _ = self._context
        return dict(configs)

    @property
    def dependencies(self) -> list["Dependency"]:
        """The jobs that this one comes after. Those of a batch are in the batch's order."""
        _, dependencies = self._context
        return [Dependency(**fields) for fields in dependencies]

    def log(self, values: Any = None, /, step: float | None = None, **metrics: Any) -> None:
        """Record numbers, given by keyword or in a dict. Other values are skipped with a note.

        Under `torchrun`, only rank 0's are recorded.
        """
        if not self._channel or local_rank():
            return
        if isinstance(values, Mapping):
            metrics = {str(name): value for name, value in values.items()} | metrics
            values = metrics.pop("step", None)
        given_step = values if step is None else step
        step = None if given_step is None else number(given_step)
        if given_step is not None and (step is None or not math.isfinite(step)):
            self._skip("step", given_step)
            step = None
        numbers = {}
        for name, value in metrics.items():
            if (converted := number(value)) is None:
                self._skip(name, value)
            else:
                numbers[name] = converted
        self._channel.log(step, numbers)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Upload a file or a folder now, so that it outlives even the loss of this node."""
        if not self._channel:
            return
        if not os.path.exists(path):
            raise InvalidInput(f"Cannot save {os.fspath(path)!r}, which does not exist.")
        ask_supervisor("save", os.path.abspath(path), failure=f"Cannot save {os.fspath(path)!r}.")

    @contextlib.contextmanager
    def stage(self, name: str, **resources: Any) -> Iterator[str]:
        """Time a part of the job, and hold resources for that part only. Yield "cuda:0" or "cpu".

        This waits until the node has the resources. If the job fails within a stage, the error
        names that stage.
        """
        if not self._channel:
            wants_gpu = resources.get("gpus") or resources.get("gpu_memory")
            yield "cuda:0" if wants_gpu and os.path.exists("/dev/nvidiactl") else "cpu"
            return
        asked = {key: plain(value, 1000) for key, value in resources.items()}
        granted = ask_supervisor(
            "begin_stage", asked, failure=f"Cannot start the stage {name!r}.", kind=InvalidInput
        )
        os.environ.update(granted[protocol.GPU_VARIABLES])
        sent_name = str(name)[:LONGEST_NAME]
        self._channel.notify(Kind.ENTER_STAGE, sent_name, time.monotonic())
        raised = True
        try:
            with stage_variables(granted["threads"]):
                yield granted["device"]
            raised = False
        finally:
            self._channel.notify(Kind.LEAVE_STAGE, sent_name, time.monotonic(), raised)
            if granted["holds"]:
                _empty_gpu_cache()
                ask_supervisor("end_stage", failure=f"Cannot end the stage {name!r}.")

    def on_stop(self, callback: _Callback) -> _Callback:
        """Call `callback()` when the job is told to stop. This also works as a decorator."""
        if not callable(callback):
            raise InvalidInput(f"on_stop needs something to call, not {describe(callback)}.")
        if self._channel:
            stops.add_callback(callback)
        return callback

    def __reduce__(self) -> tuple[Any, ...]:
        # A script's global `job = current_job()` must mean the real job once it runs in one.
        return current_job, ()

    def __repr__(self) -> str:
        return f"<current job {self.id}, attempt {self.attempt}>" if self.id else "<no job>"

    @functools.cached_property
    def _context(self) -> Any:
        """The configs and the dependencies. The worker writes no file if there are none."""
        if self._channel:
            with contextlib.suppress(FileNotFoundError):
                folder = os.path.dirname(os.environ[protocol.CONFIGS_VARIABLE])
                return self._channel.read_context(folder)
        elif rerun := read_rerun():
            return rerun.configs, []
        return {}, []

    def _skip(self, name: str, value: object) -> None:
        """Say that a metric's value is not a number, once for each metric."""
        if name not in self._skipped_metrics:
            self._skipped_metrics.add(name)
            print(f"jobyard: {name}={describe(value)} is not a number; skipped.", file=sys.stderr)


class Dependency(NamedTuple):
    """Describes a job that the current one comes after, and fetches its files."""

    id: str
    name: str
    status: str
    params: dict[str, Any]

    def files(self) -> list[str]:
        """Return the paths of the job's files."""
        return list(
            ask_supervisor("files", self.id, failure=f"Cannot list the files of {self.id}.")
        )

    def download(self, path: str = ".", to: str | os.PathLike[str] | None = None) -> "Path":
        """Fetch a file or a folder, as `Job.download` does.

        Without `to`, it lands outside the workspace, so that it is not kept as this job's own.
        """
        from pathlib import Path

        target = None if to is None else os.path.join(os.getcwd(), to)
        return Path(
            ask_supervisor("fetch", self.id, str(path), target, failure=f"Cannot fetch {path!r}.")
        )


_current: CurrentJob | None = None
_read_params: Callable[[], dict[str, Any]] | None = None


def current_job() -> CurrentJob:
    """Return the job that this process belongs to. Outside a job, its methods do nothing."""
    global _current
    if _current is None:
        _current = CurrentJob()
    return _current


def ask_supervisor(
    *request: object, failure: str = "", kind: type[Exception] | None = FileUnavailable
) -> Any:
    """Make a request of the job's supervisor, and return the result.

    An error is raised as a `kind` whose text starts with `failure`. With no `kind`, it keeps the
    class that it had in the worker.
    """
    channel = current_job()._channel
    reply = channel.request(*request) if channel else None
    if reply is None:
        raise (kind or errors.JobyardError)(f"{failure} The attempt has ended.".lstrip())
    error_name, result = reply.body
    if error_name:
        error_class = kind or getattr(errors, error_name, errors.JobyardError)
        raise error_class(f"{failure} {result}".lstrip())
    return result


def has_been_called() -> bool:
    """Return whether this process has called `current_job()`, which keeps its first answer."""
    return _current is not None


def provide_params(read: Callable[[], dict[str, Any]]) -> None:
    """Make `params` come from this function, instead of from the JSON in JOBYARD_PARAMS."""
    global _read_params
    _read_params = read


def read_rerun() -> protocol.Rerun | None:
    """Return what a checkout has kept of its job, if this process runs that again."""
    if not (path := os.environ.get(protocol.RERUN_VARIABLE)):
        return None
    with open(path, encoding="utf-8") as file:
        return protocol.Rerun(**json.load(file))


def reset_in_forks() -> None:
    """Keep a process that the job forks from sharing the job's stop handler and connections."""
    os.register_at_fork(after_in_child=stops.forget_stops)
    os.register_at_fork(after_in_child=close_idle_connections)


def _empty_gpu_cache() -> None:
    """Make PyTorch give up the freed memory that it keeps, so that the next job can have it."""
    with contextlib.suppress(Exception):
        gc.collect()
        sys.modules["torch"].cuda.empty_cache()


# A fork server lacks this variable, and must not do this, because its forks are the jobs.
if protocol.CHANNEL_VARIABLE in os.environ:
    reset_in_forks()
