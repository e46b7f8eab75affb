"""Decides when a checkpoint that a running job has closed is whole."""

import os
import re
import time
from collections import deque

from workers.saved_files.whole_files import Statuses, stamp_of_content

_QUIET_FILE, _QUIET_FOLDER = 1.0, 2.0
"""A checkpoint is whole if it is closed, and has not changed for this many seconds."""
_FEWEST_SIZES, _MOST_SIZES = 8, 32
_NEARLY = 0.99
"""Two checkpoints of one model may differ in size by a few bytes."""
_CLOCK_TICK_NS = 20_000_000
"""A file this old cannot be written again without a change to its time."""


def series_of(path: str) -> str:
    """Return what the checkpoints of one series share, such as epoch=3.ckpt and epoch=4.ckpt."""
    return re.sub(r"\d+(\.\d+)?", "", path)


def is_as_large(size: int, whole_size: int) -> bool:
    return size >= _NEARLY * whole_size


class ReplacedSizes:
    """Remembers the sizes of a series' files that were replaced before they had been quiet."""

    def __init__(self) -> None:
        self._sizes: deque[int] = deque(maxlen=_MOST_SIZES)

    def add(self, size: int) -> None:
        self._sizes.append(size)

    @property
    def needs_more(self) -> bool:
        return 0 < len(self._sizes) <= _FEWEST_SIZES

    def is_full_size(self, size: int) -> bool:
        return len(self._sizes) >= _FEWEST_SIZES and is_as_large(size, max(self._sizes))


class Settling:
    """Watches one checkpoint for a while, since a program may close a file between its parts.

    A file that is saved every moment is never quiet. It is whole when it is as large as those that
    it has `replaced`. A folder has no such sizes, because it may lack only a small file.
    """

    def __init__(self, replaced: ReplacedSizes | None) -> None:
        self._changed_at = time.monotonic()
        self.looks = 0
        self.replaced = replaced
        self.statuses: Statuses = {}

    def look(self, statuses: Statuses) -> None:
        """Take note of the checkpoint's files as they are now. It may have none left."""
        before, self.statuses = self.statuses, statuses
        self.looks += 1
        if _stamps(statuses) != _stamps(before):
            self.restart()
            if self.replaced and not _has_only_grown(before, statuses):
                self.replaced.add(_size(before))

    def restart(self) -> None:
        """Count its quiet time from now."""
        self._changed_at = time.monotonic()

    @property
    def has_settled(self) -> bool:
        if not self.statuses:
            return False
        if time.monotonic() - self._changed_at >= (_QUIET_FILE if self.replaced else _QUIET_FOLDER):
            return True
        age_ns = time.time_ns() - max(status.st_mtime_ns for status in self.statuses.values())
        is_full_size = self.replaced and self.replaced.is_full_size(_size(self.statuses))
        return bool(is_full_size) and age_ns > _CLOCK_TICK_NS


def _has_only_grown(before: Statuses, after: Statuses) -> bool:
    """Return whether a checkpoint is still being added to, as opposed to replaced or deleted."""

    def has_grown(old: os.stat_result, new: os.stat_result) -> bool:
        is_longer = old.st_ino == new.st_ino and old.st_size < new.st_size
        return is_longer or stamp_of_content(old) == stamp_of_content(new)

    return all(name in after and has_grown(status, after[name]) for name, status in before.items())


def _size(statuses: Statuses) -> int:
    return sum(status.st_size for status in statuses.values())


def _stamps(statuses: Statuses) -> dict[str, tuple[int, int, int]]:
    return {name: stamp_of_content(status) for name, status in statuses.items()}
