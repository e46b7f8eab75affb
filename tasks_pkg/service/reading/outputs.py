"""Reads a job's files, and the lists of what it ran with."""

from tasks_pkg.files import downloads
from tasks_pkg.model.codec import decode
from tasks_pkg.model.record import JobFile, Record
from tasks_pkg.model.spec import Manifest
from tasks_pkg.model.states import Status
from tasks_pkg.service.connection import Connection


def list_files(connection: Connection, record: Record) -> dict[str, JobFile]:
    """Return the files that a job created or changed, by their paths from the folder it ran in."""
    files = connection.store.outputs.files(record.state.output)
    return downloads.relative_to_folder(record.spec.origin.folder, files)


def left_out(connection: Connection, record: Record) -> dict[str, str]:
    """Return the project's paths that were not shipped with a job, each with the reason."""
    snapshot = record.spec.origin.snapshot
    if not snapshot:
        return {}
    return decode(connection.store.blobs.get(snapshot), Manifest).left_out


def packages(connection: Connection, record: Record) -> dict[str, str]:
    """Return the versions of the packages that were installed where a job completed."""
    store = connection.store
    listing = store.outputs.packages(record.state.output or "")
    if not listing or store.blobs.missing([listing]):
        return {}
    return decode(store.blobs.get(listing), dict[str, str])


def traceback_of(connection: Connection, record: Record) -> str:
    """Return a failed job's traceback, or the end of its log, as text. Others have none."""
    if record.state.status is not Status.FAILED:
        return ""
    return connection.store.outputs.failure(record.state.output or "")[0]
