"""`current_job()`: the job's own view of itself, in a function or in any Python that it starts."""

import contextlib
import functools
import gc
import json
import math
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tasks_pkg.model import errors
from tasks_pkg.model.errors import FileUnavailable, InvalidInput
from tasks_pkg.model.values.to_json import describe, number, plain
from tasks_pkg.runtime import protocol

if TYPE_CHECKING:
    from pathlib import Path

_Callback = TypeVar("_Callback", bound=Callable[[], object])

LOADING_VARIABLE = "JOBYARD_LOADING"
"""Set while a job imports its function's module, which must not submit that job again."""


class StopRequested(SystemExit):
    """Raised in a job's main thread when it is told to stop, so that `finally` blocks run."""


class CurrentJob:
    """Outside a job `id` is None and the methods do nothing, so the same code runs on its own."""

    def __init__(self) -> None:
        self._channel = os.environ.get(protocol.CHANNEL_VARIABLE)
        env = os.environ if self._channel else {}
        self.id: str | None = env.get("JOBYARD_JOB_ID")
        self.attempt = int(env.get("JOBYARD_ATTEMPT", 1))
        self._params = env.get("JOBYARD_PARAMS", "{}")
        self._socket: socket.socket | None = None
        self._complaints: set[str] = set()

    @functools.cached_property
    def params(self) -> dict[str, Any]:
        return read_params() if read_params else dict(json.loads(self._params))

    @property
    def configs(self) -> dict[str, Any]:
        """Each is text or a dict, and is also a file in the folder $JOBYARD_CONFIGS."""
        return dict(self._context[0])

    @property
    def dependencies(self) -> list["Dependency"]:
        """The jobs that this one comes after, a batch's in their order."""
        return [Dependency(**each) for each in self._context[1]]

    def log(self, values: Any = None, /, step: float | None = None, **metrics: Any) -> None:
        """Record numbers, by keyword or in a dict. What is no number is skipped with a note."""
        if not self._channel:
            return
        if isinstance(values, Mapping):
            metrics = {str(name): value for name, value in values.items()} | metrics
            values = metrics.pop("step", None)
        step = values if step is None else step
        at = None if step is None else number(step)
        if step is not None and (at is None or not math.isfinite(at)):
            at = self._skip("step", step)
        numbers = {}
        for name, value in metrics.items():
            if (converted := number(value)) is None:
                self._skip(name, value)
            else:
                numbers[name] = converted
        self._tell("log", at, numbers)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Upload a file or a folder now, so that it outlives even the loss of this node."""
        if not self._channel:
            return
        if not os.path.exists(path):
            raise InvalidInput(f"Cannot save {os.fspath(path)!r}, which does not exist.")
        self._ask(f"Cannot save {os.fspath(path)!r}.", "save", os.path.abspath(path))

    @contextlib.contextmanager
    def stage(self, name: str, **resources: Any) -> Iterator[str]:
        """Time a part of the job, and hold resources for it alone. Gives "cuda:0" or "cpu".

        It waits for them on this node. A failure within it names it.
        """
        if not self._channel:
            wants_gpu = any(resources.get(each) for each in ("gpus", "gpu_memory"))
            yield "cuda:0" if wants_gpu and os.path.exists("/dev/nvidiactl") else "cpu"
            return
        asked = {key: plain(value, 1000) for key, value in resources.items()}
        given = self._ask(
            f"Cannot start the stage {name!r}.", "begin_stage", asked, kind=InvalidInput
        )
        before = {key: os.environ.get(key) for key in given["threads"]}
        os.environ.update(given["gpus"] | given["threads"])
        self._tell("enter", str(name), time.monotonic())
        raised = True
        try:
            yield given["device"]
            raised = False
        finally:
            self._tell("leave", str(name), time.monotonic(), raised)
            for key, value in before.items():
                os.environ.pop(key, None)
                os.environ.update({} if value is None else {key: value})
            if given["holds"]:
                _empty_gpu_cache()
                self._ask(f"Cannot end the stage {name!r}.", "end_stage")

    def on_stop(self, callback: _Callback) -> _Callback:
        """Call `callback()` when the job is told to stop. It also serves as a decorator."""
        if not callable(callback):
            raise InvalidInput(f"on_stop needs something to call, not {describe(callback)}.")
        if self._channel:
            _stop_callbacks.append(callback)
            handle_stops()
        return callback

    def __reduce__(self) -> tuple[Any, ...]:
        # A script's global `job = current_job()` must mean the real job once it runs in one.
        return current_job, ()

    def __repr__(self) -> str:
        return f"<current job {self.id}, attempt {self.attempt}>" if self.id else "<no job>"

    @functools.cached_property
    def _context(self) -> list[Any]:
        if self._channel:
            with contextlib.suppress(FileNotFoundError):
                folder = os.path.dirname(os.environ[protocol.CONFIGS_VARIABLE])
                return list(protocol.read(folder, protocol.CONTEXT))
        return [{}, []]

    def _tell(self, *message: object) -> None:
        """Each message is one packet, so threads, forks and signal handlers need no lock."""
        if self._channel:
            with contextlib.suppress(OSError):
                self._socket = self._socket or self._connect()
                self._socket.send(json.dumps(message).encode(), socket.MSG_NOSIGNAL)

    def _ask(
        self, failure: str, *message: object, kind: type[Exception] | None = FileUnavailable
    ) -> Any:
        """With no `kind`, an error keeps its own class."""
        # A connection serves one request at a time, since a signal handler may make another.
        try:
            connection = _idle_connections.pop()
        except IndexError:
            connection = self._connect()
            connection.send(protocol.ASKING)
        try:
            protocol.send(connection, message)
            reply = protocol.receive(connection)
        except BaseException:
            connection.close()
            raise
        if reply is None:
            connection.close()
            raise (kind or errors.JobyardError)(f"{failure} The attempt has ended.")
        _idle_connections.append(connection)
        problem, answer = reply
        if problem:
            raise (kind or getattr(errors, problem, errors.JobyardError))(
                f"{failure} {answer}".lstrip()
            )
        return answer

    def _connect(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        connection.settimeout(None)
        connection.connect(f"\0{self._channel}")
        return connection

    def _skip(self, name: str, value: object) -> Any:
        if name not in self._complaints:
            self._complaints.add(name)
            print(f"jobyard: {name}={describe(value)} is no number; skipped.", file=sys.stderr)


class Dependency(NamedTuple):
    """A job that the current one comes after."""

    id: str
    name: str
    status: str
    params: dict[str, Any]

    def files(self) -> list[str]:
        return list(current_job()._ask(f"Cannot list the files of {self.id}.", "files", self.id))

    def download(self, path: str = ".", to: str | os.PathLike[str] | None = None) -> "Path":
        """As `Job.download`. Without `to`, it lands where it is not taken for this job's own."""
        from pathlib import Path

        where = None if to is None else os.path.join(os.getcwd(), to)
        return Path(
            current_job()._ask(f"Cannot fetch {path!r}.", "fetch", self.id, str(path), where)
        )


read_params: Callable[[], dict[str, Any]] | None = None
"""In a function's own process, it gives the arguments themselves."""

_current: CurrentJob | None = None
_stop_callbacks: list[Callable[[], object]] = []
_idle_connections: list[socket.socket] = []


def current_job() -> CurrentJob:
    global _current
    if _current is None:
        _current = CurrentJob()
    return _current


def _empty_gpu_cache() -> None:
    """PyTorch keeps freed memory for itself, where the next job could not have it."""
    with contextlib.suppress(Exception):
        gc.collect()
        sys.modules["torch"].cuda.empty_cache()


def handle_stops() -> None:
    """Turn SIGTERM into callbacks and `StopRequested`, unless the job has its own handler."""
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        with contextlib.suppress(ValueError):  # Only the main thread may.
            signal.signal(signal.SIGTERM, _stop)


def undo_in_forks() -> None:
    """A process that the job forks shares neither its stops nor its connections."""
    os.register_at_fork(after_in_child=_forget_stops)
    os.register_at_fork(after_in_child=_forget_connections)


def _stop(*_: object) -> None:
    # Once only: a second signal must not break into a callback or a `finally` block.
    signal.signal(signal.SIGTERM, _already_stopping)
    for callback in _stop_callbacks:
        try:
            callback()
        except Exception:  # noqa: BLE001 - the other callbacks still get their turn
            traceback.print_exc()
    raise StopRequested(128 + signal.SIGTERM)


def _already_stopping(*_: object) -> None:
    pass


def _forget_stops() -> None:
    """Process pools end their workers with SIGTERM, and expect that simply to kill them."""
    _stop_callbacks.clear()
    if signal.getsignal(signal.SIGTERM) in (_stop, _already_stopping):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _forget_connections() -> None:
    while _idle_connections:
        _idle_connections.pop().close()


if protocol.CHANNEL_VARIABLE in os.environ:  # Never in a fork server, whose forks are the jobs.
    undo_in_forks()
