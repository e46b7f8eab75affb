"""Copies the files of a job or of a batch to this machine, also while they are being synced."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.files import downloads
from tasks_pkg.files.progress import OnProgress
from tasks_pkg.model.errors import FileUnavailable, NotFound
from tasks_pkg.model.places.file_names import fit_for_here
from tasks_pkg.model.record import Record
from tasks_pkg.model.targets.resuming import checkpoint_patterns
from tasks_pkg.model.values.units import counted
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import query
from tasks_pkg.service.reading.outputs import list_files
from tasks_pkg.tables.labels import labels_of

_TRIES = 5


class Download(NamedTuple):
    """Says where a download went, and lists each file that it wrote."""

    target: Path
    written: list[Path]
    caveats: list[str]
    """These say how it differs from what the user may expect."""


def download(
    connection: Connection, job: str, path: str, to: str, on_progress: OnProgress | None = None
) -> Download:
    """Copy one of a job's files or folders, or the matches of a pattern."""
    record = query.get_record(connection, job)

    def read_files() -> downloads.Files:
        if f"{path}/".startswith(downloads.LAST_SAVED):
            return downloads.last_saved(connection.store.outputs.files(record.state.output))
        return list_files(connection, record)

    files = read_files()
    try:
        target, written = _download_newest(connection, files, read_files, path, to, on_progress)
    except NotFound as error:
        message = _say_what_is_missing(record, files, path) or str(error)
        raise NotFound(" ".join([message, *_say_if_pruned(connection, record)])) from None
    if record.state.status.final:
        return Download(target, written, [])
    caveat = f"Job {job} is {record.state.status}. These are its files as they were last uploaded."
    return Download(target, written, [caveat])


def download_batch(
    connection: Connection, batch: str, path: str, to: str, on_progress: OnProgress | None = None
) -> Download:
    """Copy a path of each of a batch's jobs into a folder that is named for the job's point."""
    records = query.batch_records(connection, batch)
    written, missing, unfinished = [], {}, 0
    for job, label in labels_of(records).items():
        try:
            copied = download(
                connection, job, path, os.path.join(to, fit_for_here(label), ""), on_progress
            )
        except NotFound as error:
            missing[label] = error
            continue
        written += copied.written
        unfinished += bool(copied.caveats)

    caveats = []
    if missing:
        label, first_error = next(iter(missing.items()))
        if not written:
            wanted = repr(path) if path else "any file"
            raise NotFound(f"No job of batch {batch} has {wanted}. Of {label}: {first_error}")
        caveats.append(
            f"Nothing was copied for {counted(len(missing), 'job')}, such as {label}: {first_error}"
        )
    if unfinished:
        caveats.append(
            f"For {counted(unfinished, 'unfinished job')}, these are the files as last uploaded."
        )
    return Download(Path(to).expanduser(), written, caveats)


def _download_newest(
    connection: Connection,
    files: downloads.Files,
    read_files: Callable[[], downloads.Files],
    path: str,
    to: str,
    on_progress: OnProgress | None,
) -> tuple[Path, list[Path]]:
    """Download, and start again if the job replaces a file meanwhile, which deletes the old one."""
    for _ in range(_TRIES - 1):
        try:
            return downloads.download(connection.files, files, path, to, on_progress)
        except FileUnavailable:
            tried, files = files, read_files()
            if files == tried:
                raise
    return downloads.download(connection.files, files, path, to, on_progress)


def _say_if_pruned(connection: Connection, record: Record) -> list[str]:
    pruned = connection.store.outputs.pruned_files(record.state.output or "")
    return [f"A prune has dropped {pruned:,} of its files."] if pruned else []


def _say_what_is_missing(record: Record, files: downloads.Files, path: str) -> str | None:
    """Explain a missing file, unless it is simply that the job has not written it."""
    state, options = record.state, record.spec.options
    wanted = repr(path) if files else "any file"
    if not state.logged:
        return f"Job {state.id} is {state.status}, and has not run, so it has no files."
    if state.status.final:
        kept = ", ".join(options.outputs)
        return f"Job {state.id} has not kept {wanted}. Its outputs are {kept}." if kept else None
    if synced := [*options.sync, *checkpoint_patterns(options.resume_args)]:
        when = f"It syncs {', '.join(synced)} once they are whole, and the rest when it ends."
    else:
        when = "Its files are uploaded when it ends. The option sync (--sync) uploads them sooner."
    return f"Job {state.id} is {state.status}, and has not uploaded {wanted} yet. {when}"
