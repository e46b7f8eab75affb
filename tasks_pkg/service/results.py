"""What a job that has ended gives back: its value, or the error to raise."""

import contextlib
import json
import pickle
from typing import Any

from tasks_pkg.model.errors import FileUnavailable, JobFailed, JobStopped
from tasks_pkg.model.record import Record, Stored
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.text import printable
from tasks_pkg.scheduling.explain import explain_end
from tasks_pkg.service.connection import Connection
from tasks_pkg.store.outputs.reader import Result


def value_of(connection: Connection, job: str, data: Result) -> Any:
    if isinstance(data, str):
        return json.loads(data)
    if isinstance(data, Stored):
        data = b"".join(connection.files.read(data))
    try:
        return pickle.loads(data)
    except Exception as error:
        raise FileUnavailable(
            f"Job {job} completed, but its result cannot be loaded here "
            f"({type(error).__name__}: {error}). Load it where its classes can be imported, "
            f"or see it as JSON: jobyard show {job}"
        ) from error


def own_error(failure: JobFailed) -> BaseException:
    """The job's own exception if it can be had, with the failure and its traceback as the cause."""
    if (original := failure.__cause__) is None:
        return failure
    failure.__cause__, original.__cause__ = None, failure
    return original


def error_of(connection: Connection, record: Record) -> JobFailed | JobStopped:
    state = record.state
    text = printable(f"Job {state.id} ({state.name}): {explain_end(record)}")
    if state.status is Status.STOPPED:
        return JobStopped(text)
    traceback, pickled = connection.store.outputs.failure(state.output or "")
    error = JobFailed(f"{text}\n\nOn {record.worker}:\n{traceback}".rstrip() if traceback else text)
    # Its class may not exist here, or may not survive pickling; the text still tells all.
    with contextlib.suppress(Exception):
        error.__cause__ = pickle.loads(pickled) if pickled else None
    return error
