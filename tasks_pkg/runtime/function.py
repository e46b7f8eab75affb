"""Runs a pickled call in a newly forked process, as much like its own program as can be."""

import binascii
import contextlib
import errno
import faulthandler
import importlib.util
import io
import itertools
import json
import linecache
import os
import pickle
import signal
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any, BinaryIO, NoReturn

from tasks_pkg.cache.signature import outline
from tasks_pkg.model.states import Cause
from tasks_pkg.model.targets.calls import Call
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.to_json import describe, plain
from tasks_pkg.model.values.units import show_size
from tasks_pkg.runtime import current, protocol
from tasks_pkg.runtime.fast_exit import leave
from tasks_pkg.runtime.fork_server import preloading
from tasks_pkg.runtime.protocol import FunctionLaunch, Report
from tasks_pkg.runtime.tracing import sitecustomize as tracer

_tracer = tracer.Tracer()


def prepare() -> None:
    """In the fork server, all that every job has alike, so that none pays for it."""

    def unbuffered(descriptor: int) -> io.TextIOWrapper:
        raw = io.FileIO(descriptor, "w", closefd=False)
        return io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)

    # A stream remembers whether it can seek, so it must be made on what a job will have: pipes.
    originals, (reader, writer) = [os.dup(each) for each in range(3)], os.pipe()
    for target, end in enumerate((reader, writer, writer)):
        os.dup2(end, target)
    streams = {"stdout": unbuffered(1), "stderr": unbuffered(2)}
    streams["stdin"] = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115
    for target, original in enumerate(originals):
        os.dup2(original, target)
    for descriptor in (*originals, reader, writer):
        os.close(descriptor)
    for name, stream in streams.items():
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    faulthandler.enable()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    current.handle_stops()


def run(folder: str, launch: FunctionLaunch) -> NoReturn:
    """Leave a report in `folder`, and exit."""
    pid, known = os.getpid(), len(sys.modules)
    channel = os.environ[protocol.CHANNEL_VARIABLE]
    _set_up(launch)
    paths = sys.path[:]
    variables = os.environb._data.copy()  # type: ignore[attr-defined]

    def imported() -> list[str]:
        return list(itertools.islice(reversed(sys.modules), max(0, len(sys.modules) - known)))

    try:
        report, value = _load_and_call(folder, launch)
        # A process that the job forked may return here too, and is not the job.
        if os.getpid() == pid:
            if variables != os.environb._data:  # type: ignore[attr-defined]
                report = report._replace(changed_variable=preloading.changed_variable(variables))
            if paths != sys.path and preloading.hides_a_package(set(sys.path) - set(paths)):
                report = report._replace(changed_variable="sys.path")
            try:
                report = _write(f"{folder}/{protocol.REPORT}", report, value, imported)
            except OSError:  # The disk is full, which must not cost the work that has been done.
                report = _write(protocol.fallback_report_path(channel), report, value, imported)
        code = int(report.cause != Cause.COMPLETED)
    except current.StopRequested:
        code = 128 + signal.SIGTERM
    leave(code, imported(), paths)


def called(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Its result, awaited if need be."""
    result = function(*args, **kwargs)
    if isinstance(result, types.CoroutineType):
        import asyncio

        return asyncio.run(result)
    return result


def _set_up(launch: FunctionLaunch) -> None:
    current.undo_in_forks()
    if launch.log_level is not None:
        import logging

        logging.basicConfig(level=launch.log_level)
    sys.argv[:] = [launch.script or ""]
    sys.modules["__main__"] = main = types.ModuleType("__main__")
    if launch.script:
        main.__file__ = launch.script
    if preloading.has_packages:
        preloading.reseed_after_fork()
    if launch.is_traced and launch.script:
        _load_lines_unseen(launch.script)
    # Last, since an import above would search the project before the tracer could see it.
    sys.path[:] = dict.fromkeys([*launch.paths, *sys.path])
    if launch.is_traced:
        _tracer.start()


def _load_lines_unseen(script: str) -> None:
    """A warning quotes its line, which must not make the cache depend on the whole script."""
    with contextlib.suppress(OSError, ValueError, SyntaxError):
        with open(os.open(script, os.O_RDONLY | os.O_NOATIME), "rb") as file:
            source = importlib.util.decode_source(file.read())
        linecache.cache[script] = (len(source), None, source.splitlines(keepends=True), script)


def _load_and_call(folder: str, launch: FunctionLaunch) -> tuple[Report, object]:
    """With the result or the exception."""
    here = "{}.{}".format(*sys.version_info)
    if launch.python not in (None, here):
        return Report(
            Cause.NOT_STARTED,
            f"The function was compiled by Python {launch.python}, and {sys.executable} is Python "
            f"{here}. Run this node's worker on {launch.python}, or move the function to a module.",
        ), None
    try:
        call = _load(folder, launch)
        current.read_params = call.named
    except current.StopRequested:
        raise
    except (Exception, SystemExit) as error:  # noqa: BLE001 - loading imports the user's modules
        return _failure(Cause.NOT_STARTED, error, "Cannot load the function: "), error

    signature = outline(call, launch.root) if launch.reports_signature else None
    try:
        result = called(call.function, *call.args, **call.kwargs)
    except current.StopRequested:
        raise
    except BaseException as error:  # noqa: BLE001 - any way out of the function is its outcome
        if not isinstance(error, SystemExit) or error.code not in (None, 0):
            return _failure(Cause.EXCEPTION, error), error
        result = None
    return Report(Cause.COMPLETED, "", signature=signature), result


class _Unpickler(pickle.Unpickler):
    resolve: Callable[[Any], Any]

    def persistent_load(self, reference: Any) -> Any:
        return self.resolve(reference)


def _load(folder: str, launch: FunctionLaunch) -> Call:
    """The counterpart of tasks_pkg.project.calls."""

    results: dict[str, Any] = {}

    def resolve(reference: tuple[str, str]) -> Any:
        kind, name = reference
        if kind != "result":
            return launch.root if name == "." else os.path.join(launch.root, name)
        if name not in results:
            with open(os.path.join(folder, protocol.RESULTS), "rb") as file:
                kind, pickles = pickle.load(file)[name]
            values = [pickle.loads(each) for each in pickles]
            results[name] = values if kind == "batch" else next(iter(values), None)
        return results[name]

    def load(number: int) -> Any:
        inline, path = launch.pickles[number], f"{folder}/{protocol.CALL.format(number)}"
        with io.BytesIO(binascii.a2b_base64(inline)) if inline else open(path, "rb") as file:
            unpickler = _Unpickler(file)
            unpickler.resolve = resolve
            value = unpickler.load()
            # So that plain pickle, as in multiprocessing, finds the script's functions by name.
            vars(sys.modules["__main__"]).update(unpickler.load())
        return value

    os.environ[current.LOADING_VARIABLE] = "1"
    call = Call(*load(0))
    for number in range(1, len(launch.pickles)):
        call = call.overridden(load(number))
    del os.environ[current.LOADING_VARIABLE]
    return call


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, _: object) -> NoReturn:
        raise NotImplementedError


def _pickle(value: object, file: BinaryIO) -> None:
    """Numbers, text and the built-in containers need no cloudpickle, which is slow to import."""
    try:
        _PlainPickler(file, pickle.HIGHEST_PROTOCOL).dump(value)
    except NotImplementedError:
        import cloudpickle

        file.seek(0)
        file.truncate()
        cloudpickle.dump(value, file)


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_EXCL, 0o600)


def _write(path: str, report: Report, value: object, imported: Callable[[], list[str]]) -> Report:
    with open(path, "wb", opener=_privately) as file:
        report = _dump(file, report, value)
        protocol.write_report(file, report._replace(imported=preloading.preloadable(imported())))
    return report


def _dump(file: BinaryIO, report: Report, result: object) -> Report:
    if report.cause != Cause.COMPLETED:
        with contextlib.suppress(Exception):
            _pickle(result, exception := io.BytesIO())
            if result is not None and exception.tell() <= limits.JSON_RESULT:
                file.write(exception.getvalue())
        return report
    try:
        _pickle(result, file)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        fix = "Return plain data, or write it to a file."
        said = f"The result, {describe(result)}, cannot be pickled. {fix} "
        report = _failure(Cause.BAD_RESULT, error, said)
    else:
        if (size := file.tell()) <= limits.RESULT:
            return report._replace(view=json.dumps(plain(result, limits.JSON_RESULT)))
        sizes = f"{show_size(size)}, and the limit is {show_size(limits.RESULT)}"
        report = Report(Cause.BAD_RESULT, f"The result takes {sizes}. Write it to a file.")
    file.seek(0)
    file.truncate()
    return report


def _failure(cause: Cause, error: BaseException, lead: str = "") -> Report:
    tracer.note_shortage(error)
    frames: Any = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    with contextlib.suppress(OSError), open(2, "wb", closefd=False) as stderr:
        stderr.write(text.encode(errors="backslashreplace"))
    said = traceback.TracebackException(type(error), error, None, compact=True)
    summary = f"{type(error).__name__}: {said}".removesuffix(": ")
    return Report(cause, lead + summary, text)
