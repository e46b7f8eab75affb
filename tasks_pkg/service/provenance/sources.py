"""Finds the job whose run made a result."""

from tasks_pkg.model.record import Record
from tasks_pkg.service.connection import Connection


def job_that_ran(connection: Connection, record: Record) -> tuple[Record, list[str]]:
    """Return a cache hit's source, whose code may differ, or else the job itself, with caveats."""
    job, source = record.state.id, record.state.source
    if source is None:
        return record, []
    if found := next(connection.store.records.get_many([source.id]), None):
        return found, [f"Job {job} is a cache hit, so this has the code of job {source.id}."]
    return record, [
        f"Job {job} is a cache hit, and job {source.id}, which ran, has been deleted. "
        "This has the hit's own code, which the cache took to give the same result."
    ]
