"""Reads a file that a running job may change, and makes sure that the copy is whole."""

import io
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import BinaryIO

from google.protobuf.message import DecodeError

from tasks_pkg.model.values.units import KB, MB
from workers.log_formats.event_files import is_event_file, records
from workers.workspace.unseen import open_unseen

Statuses = Mapping[str, os.stat_result]
"""The status of each file of a checkpoint, by name."""

_LINES = re.compile(r".*\.(log|jsonl|csv|tsv)|(.*[-_.])?logs?\.txt")
_READ_AT_ONCE = 32 * MB
"""A file of up to this size is read before its upload, so the job has less time to change it."""


class Changed(Exception):
    """A file changed while it was being read."""


def is_log(name: str) -> bool:
    """Return whether a file only grows, so that any whole part of it is worth having."""
    base = os.path.basename(name)
    return is_event_file(base) or _LINES.fullmatch(base) is not None


@contextmanager
def read_whole(path: str, status: os.stat_result) -> Iterator[tuple[BinaryIO, int]]:
    """Yield a file's content and its size, and raise `Changed` if that is not what `status` saw.

    A log is cut after its last whole record or line instead.
    """
    with open_unseen(path) as file:
        if is_log(path):
            size = _whole_part(file, path)
            file.seek(0)
            yield file, size
        elif status.st_size <= _READ_AT_ONCE:
            data = file.read(status.st_size)
            _check_unchanged(file, status)
            yield io.BytesIO(data), len(data)
        else:
            _check_unchanged(file, status)
            yield file, status.st_size
            _check_unchanged(file, status)


def _whole_part(file: BinaryIO, path: str) -> int:
    end = 0
    if is_event_file(os.path.basename(path)):
        with suppress(DecodeError):
            for _, record_end in records(file, 0):
                end = record_end
        return end
    start = file.seek(max(0, os.fstat(file.fileno()).st_size - 64 * KB))
    return start + file.read(64 * KB).rfind(b"\n") + 1


def _check_unchanged(file: BinaryIO, status: os.stat_result) -> None:
    if stamp_of_content(os.fstat(file.fileno())) != stamp_of_content(status):
        raise Changed


def stamp_of_content(status: os.stat_result) -> tuple[int, int, int]:
    """Return what any write changes. A ctime also changes when another file takes this name."""
    return status.st_ino, status.st_size, status.st_mtime_ns
