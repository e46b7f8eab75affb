"""Decides when a file that a running job writes is whole, and reads it only while it stays so."""

import io
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import BinaryIO

from google.protobuf.message import DecodeError

from tasks_pkg.model.values.units import KB, MB
from workers.log_formats.csv_logs import LIGHTNINGS_FILE
from workers.log_formats.event_files import is_event_file, records
from workers.workspace.unseen import open_unseen

Statuses = Mapping[str, os.stat_result]
"""The status of each file of a checkpoint, by name."""

_QUIET_FILE, _QUIET_FOLDER = 1.0, 2.0
"""A checkpoint is whole if it is closed, and has not changed for this many seconds."""
_CLOCK_TICK_NS = 20_000_000
_READ_AT_ONCE = 32 * MB
"""A file of up to this size is read before its upload, so the job has less time to change it."""


class Changed(Exception):
    """A file changed while it was being read."""


def is_log(name: str) -> bool:
    """Return whether a file only grows, so that any whole part of it is worth having."""
    base = os.path.basename(name)
    return is_event_file(base) or base.endswith(".log") or base == LIGHTNINGS_FILE


class Settling:
    """Watches one checkpoint for a while, since a program may close a file between its parts."""

    def __init__(self) -> None:
        self.began = self._changed_at = time.monotonic()
        self._last: Statuses = {}
        self._largest = 0
        self._was_rewritten = False

    def has_settled(self, statuses: Statuses) -> bool:
        now, before = time.monotonic(), self._last
        self._last = statuses
        if _stamps(statuses) != _stamps(before):
            self._changed_at = now
        if len(statuses) > 1:
            return now - self._changed_at >= _QUIET_FOLDER
        if now - self._changed_at >= _QUIET_FILE:
            return True
        # A file that is saved every moment is never quiet. It is whole when it has its full size.
        [(name, status)] = statuses.items()
        if (earlier := before.get(name)) and _stamp(earlier) != _stamp(status):
            has_grown = earlier.st_ino == status.st_ino and earlier.st_size < status.st_size
            self._was_rewritten |= not has_grown
        self._largest = max(self._largest, status.st_size)
        return (
            self._was_rewritten
            and now - self.began >= 2 * _QUIET_FILE
            and status.st_size == self._largest
            and time.time_ns() - status.st_mtime_ns > _CLOCK_TICK_NS
        )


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
    if _stamp(os.fstat(file.fileno())) != _stamp(status):
        raise Changed


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    """Leave out the ctime, which also changes when a newer checkpoint takes this one's name."""
    return status.st_ino, status.st_size, status.st_mtime_ns


def _stamps(statuses: Statuses) -> dict[str, tuple[int, int, int]]:
    return {name: _stamp(status) for name, status in statuses.items()}
