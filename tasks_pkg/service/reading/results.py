"""Loads the value of a job that has ended, or makes the error that stands for it."""

import contextlib
import json
from typing import Any

from tasks_pkg.model.errors import FileUnavailable, JobFailed, JobStopped
from tasks_pkg.model.record import Record, Stored
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.text import printable
from tasks_pkg.runtime.pickles import loading
from tasks_pkg.runtime.pickles.rules import Rules
from tasks_pkg.scheduling.explain import explain_end
from tasks_pkg.service.connection import Connection
from tasks_pkg.store.outputs.reader import Result


def value_of(connection: Connection, job: str, data: Result) -> Any:
    """Load a completed job's stored result. This unpickles a function's."""
    if isinstance(data, str):
        return json.loads(data)
    if isinstance(data, Stored):
        data = b"".join(connection.files.read(data))
    try:
        return unpickle(connection, job, data)
    except Exception as error:
        raise FileUnavailable(
            f"Job {job} completed, but its result cannot be loaded here "
            f"({type(error).__name__}: {error}). Load it where its classes can be imported, "
            f"or see it as JSON: jobyard show {job}"
        ) from error


def unpickle(connection: Connection, job: str, data: bytes) -> Any:
    """Load what a job has pickled, with this process's own classes where they match."""

    def has_version() -> bool:
        records = connection.store.records.get_many([job])
        return any(record.spec.options.version is not None for record in records)

    return loading.loads(data, Rules(ignores_code=has_version, warn=connection.say_once))


def own_error(failure: JobFailed) -> BaseException:
    """Return the exception that a job raised, or `failure` if that could not be loaded.

    The failure becomes the exception's cause, so that the remote traceback is still printed.
    """
    if (original := failure.__cause__) is None:
        return failure
    failure.__cause__, original.__cause__ = None, failure
    return original


def error_of(connection: Connection, record: Record) -> JobFailed | JobStopped:
    """Make the error for a failed or stopped job. This unpickles the exception that it raised."""
    state = record.state
    text = printable(f"Job {state.id} ({state.name}): {explain_end(record)}")
    if state.status is Status.STOPPED:
        return JobStopped(text)
    traceback, pickled = connection.store.outputs.failure(state.output or "")
    error = JobFailed(f"{text}\n\nOn {record.worker}:\n{traceback}".rstrip() if traceback else text)
    # The exception's class may not exist here, or may not survive pickling. The text is enough.
    with contextlib.suppress(Exception):
        error.__cause__ = unpickle(connection, state.id, pickled) if pickled else None
    return error
