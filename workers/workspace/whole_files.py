"""Decides when a file that a running job writes is whole, and reads it only while it stays so."""

import io
import os
import time
from collections.abc import Iterator, Mapping, MutableSequence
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
VERSIONS_TO_JUDGE_BY = 8
_NEARLY = 0.99
"""Two checkpoints of one model may differ in size by a few bytes."""
_CLOCK_TICK_NS = 20_000_000
"""A file this old cannot be written again without a change to its time."""
_READ_AT_ONCE = 32 * MB
"""A file of up to this size is read before its upload, so the job has less time to change it."""


class Changed(Exception):
    """A file changed while it was being read."""


def is_log(name: str) -> bool:
    """Return whether a file only grows, so that any whole part of it is worth having."""
    base = os.path.basename(name)
    return is_event_file(base) or base.endswith(".log") or base == LIGHTNINGS_FILE


class Settling:
    """Watches one checkpoint for a while, since a program may close a file between its parts.

    A checkpoint that is saved every moment is never quiet. It is whole when it is as large as the
    versions before it. `replaced_sizes` has theirs, and is shared by the checkpoints of one series.
    """

    def __init__(self, replaced_sizes: MutableSequence[int]) -> None:
        self.began = self._changed_at = time.monotonic()
        self._replaced_sizes = replaced_sizes
        self._last: Statuses = {}

    def has_settled(self, statuses: Statuses) -> bool:
        """Take another look, in which the checkpoint may be gone."""
        now, before = time.monotonic(), self._last
        self._last = statuses
        if _stamps(statuses) != _stamps(before):
            self._changed_at = now
            if not _has_only_grown(before, statuses):
                self._replaced_sizes.append(_size(before))
        if not statuses:
            return False
        if now - self._changed_at >= (_QUIET_FOLDER if len(statuses) > 1 else _QUIET_FILE):
            return True
        newest_ns = max(status.st_mtime_ns for status in statuses.values())
        return (
            len(self._replaced_sizes) >= VERSIONS_TO_JUDGE_BY
            and _size(statuses) >= _NEARLY * max(self._replaced_sizes)
            and time.time_ns() - newest_ns > _CLOCK_TICK_NS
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


def _has_only_grown(before: Statuses, after: Statuses) -> bool:
    """Return whether a checkpoint is still being added to, as opposed to replaced or deleted."""

    def has_grown(old: os.stat_result, new: os.stat_result) -> bool:
        return _stamp(old) == _stamp(new) or (
            old.st_ino == new.st_ino and old.st_size < new.st_size
        )

    return all(name in after and has_grown(status, after[name]) for name, status in before.items())


def _size(statuses: Statuses) -> int:
    return sum(status.st_size for status in statuses.values())


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    """Leave out the ctime, which also changes when a newer checkpoint takes this one's name."""
    return status.st_ino, status.st_size, status.st_mtime_ns


def _stamps(statuses: Statuses) -> dict[str, tuple[int, int, int]]:
    return {name: _stamp(status) for name, status in statuses.items()}
