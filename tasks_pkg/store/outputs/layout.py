"""What the store knows of a job's workspace, beyond the content of its files.

Version 0.1 takes every entry of a job's list of files for a file or a link, and frees no key that
it does not know. So folders, deletions and dates are fields of the output's own hash.
"""

import os
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from tasks_pkg.model.codec import decode
from tasks_pkg.model.record import JobFile, Stored

FOLDER_FIELD = "folder"
"""This has the path of the folder in which an attempt last wrote the files."""
DATES_FIELD = "dates"
_NOTE_PREFIX = b"path:"


class Folder(Struct, frozen=True, tag="folder"):
    """A folder that the job has made or changed."""

    mode: int
    mtime_ns: int


class Deleted(Struct, frozen=True, tag="deleted"):
    """A path that the worker provided, and that the job has removed."""


Entry = JobFile | Folder | Deleted
"""What a job has left at one path."""

_NOTE: Any = Folder | Deleted


class Dates(Struct, frozen=True):
    """The modification times that the worker gave to the files which it provided."""

    project_ns: int
    configs_ns: int


class SavedWorkspace(Struct, frozen=True):
    """How a job's workspace differs from its snapshot, by paths from the project's root."""

    entries: Mapping[str, Entry] = {}
    dates: Dates | None = None


def content_of(entry: Entry | None) -> Stored | None:
    return entry.content if isinstance(entry, JobFile) else None


def mtime_of(entry: Entry) -> int | None:
    return None if isinstance(entry, Deleted) else entry.mtime_ns


def note_field(name: str) -> bytes:
    """Return the field of an output that says whether a path is a folder or has been deleted."""
    return _NOTE_PREFIX + os.fsencode(name)


def decode_workspace(files: Mapping[str, JobFile], fields: Mapping[bytes, bytes]) -> SavedWorkspace:
    """Combine an output's files and fields. A file overrides a note, which 0.1 does not update."""
    notes = {
        os.fsdecode(field.removeprefix(_NOTE_PREFIX)): decode(note, _NOTE)
        for field, note in fields.items()
        if field.startswith(_NOTE_PREFIX)
    }
    dates = fields.get(DATES_FIELD.encode())
    return SavedWorkspace({**notes, **files}, decode(dates, Dates) if dates else None)
