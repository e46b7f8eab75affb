"""Writes a function's report, with its pickled result or exception."""

import contextlib
import errno
import json
import os
import pickle
import traceback
from collections.abc import Callable
from typing import BinaryIO, NoReturn

from tasks_pkg.model.states import Cause
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.to_json import describe, plain
from tasks_pkg.model.values.units import show_size
from tasks_pkg.runtime import awaiting
from tasks_pkg.runtime.fork_server import preloading
from tasks_pkg.runtime.tracing import sitecustomize
from tasks_pkg.runtime.wire import messages
from tasks_pkg.runtime.wire.messages import Kind, Message
from tasks_pkg.runtime.wire.protocol import Report

_HIDDEN_IN_TRACEBACKS = (
    __file__,
    os.path.join(os.path.dirname(__file__), "function.py"),
    awaiting.__file__,
)


def write_report(
    path: str, report: Report, value: object, imported: Callable[[], list[str]]
) -> Report:
    """Write a new file with a report and its result or exception, and return the report.

    It becomes a failure if the result cannot be kept. `imported` lists the job's own imports,
    and is called last because pickling may add to them.
    """
    with open(path, "wb", opener=_create_privately) as file:
        messages.begin_attachment(file)
        if report.cause == Cause.COMPLETED:
            report = _attach_result(file, report, value)
        else:
            _attach_exception(file, value)
        report = report._replace(imported=preloading.preloadable(imported()))
        messages.finish_attachment(file, Message(Kind.REPORT, report))
    return report


def report_failure(cause: Cause, error: BaseException, lead: str = "") -> Report:
    """Print an error's traceback, as Python would, and return a report that starts with `lead`."""
    sitecustomize.note_uncaught(error)
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename in _HIDDEN_IN_TRACEBACKS:
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    with contextlib.suppress(OSError), open(2, "wb", closefd=False) as stderr:
        stderr.write(text.encode(errors="backslashreplace"))
    # Unlike `str(error)`, this cannot raise.
    message = traceback.TracebackException(type(error), error, None, compact=True)
    summary = f"{type(error).__name__}: {message}".removesuffix(": ")
    return Report(cause, lead + summary, text)


def _create_privately(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_EXCL, 0o600)


def _attach_result(file: BinaryIO, report: Report, result: object) -> Report:
    start = file.tell()
    try:
        _pickle(result, file)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        lead = (
            f"The result, {describe(result)}, cannot be pickled. "
            "Return plain data, or write it to a file. "
        )
        report = report_failure(Cause.BAD_RESULT, error, lead)
    else:
        size = file.tell() - start
        if size <= limits.RESULT:
            return report._replace(view=json.dumps(plain(result, limits.JSON_RESULT)))
        sizes = f"{show_size(size)}, and the limit is {show_size(limits.RESULT)}"
        report = Report(Cause.BAD_RESULT, f"The result takes {sizes}. Write it to a file.")
    file.seek(start)
    file.truncate()
    return report


def _attach_exception(file: BinaryIO, error: object) -> None:
    """Attach an exception, unless it is large or cannot be pickled."""
    if not isinstance(error, BaseException):
        return
    with contextlib.suppress(Exception):
        from tasks_pkg.model.values.pickling import dumps_error

        pickled = dumps_error(error)
        if len(pickled) <= limits.JSON_RESULT:
            file.write(pickled)


class _PlainPickler(pickle.Pickler):
    """Pickles numbers, text and the built-in containers, and refuses everything else."""

    def reducer_override(self, _: object) -> NoReturn:
        raise NotImplementedError


def _pickle(value: object, file: BinaryIO) -> None:
    """Pickle a value, and use cloudpickle only if it must, because that is slow to import."""
    start = file.tell()
    try:
        _PlainPickler(file, pickle.HIGHEST_PROTOCOL).dump(value)
    except NotImplementedError:
        from tasks_pkg.model.values.pickling import Pickler

        file.seek(start)
        file.truncate()
        Pickler(file).dump(value)
