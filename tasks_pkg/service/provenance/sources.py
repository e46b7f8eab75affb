"""Finds the job whose run made a result, and the code that it ran."""

from tasks_pkg.model.codec import decode
from tasks_pkg.model.errors import NotFound
from tasks_pkg.model.record import Record
from tasks_pkg.model.spec import Entry, Manifest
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


def code_of(connection: Connection, record: Record) -> dict[str, Entry]:
    """Return a job's files. Those of outside editable installs have their full paths."""
    spec, blobs = record.spec, connection.store.blobs
    if not spec.origin.snapshot:
        raise NotFound(f"Job {record.state.id} ran in place, so its code is not stored.")
    entries = decode(blobs.get(spec.origin.snapshot), Manifest).entries
    if spec.environment and spec.environment.editables:
        outside = decode(blobs.get(spec.environment.editables), Manifest).entries
        entries |= {f"/{path}": entry for path, entry in outside.items()}
    return entries
