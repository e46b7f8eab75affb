"""Reads a job's files and curves, and the lists of what it ran with."""

from tasks_pkg.files import downloads
from tasks_pkg.model import metrics
from tasks_pkg.model.codec import decode
from tasks_pkg.model.record import JobFile, Record
from tasks_pkg.model.spec import Manifest
from tasks_pkg.service.connection import Connection


def list_files(connection: Connection, record: Record) -> dict[str, JobFile]:
    """Return the files that a job created or changed, by their paths from the folder it ran in."""
    files = connection.store.outputs.files(record.state.output)
    return downloads.relative_to_folder(record.spec.origin.folder, files)


def history(connection: Connection, record: Record, metric: str) -> list[metrics.Sample]:
    """Return a metric's values with their steps, or an empty list if it has not been logged."""
    if metric not in record.curves or record.state.output is None:
        return []
    state, points = record.state, connection.store.outputs.points
    own = points(state.id, metric) if state.has_own_curves else b""
    packed = own or points(record.state.output, metric)
    return metrics.history(record.curves[metric], packed) if packed else []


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
