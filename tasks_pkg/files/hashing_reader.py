"""Reads a file for an upload, and measures and hashes what it has read."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from typing import IO

from tasks_pkg.files.time_limits import Stalled
from tasks_pkg.files.urls import BLOCK


class HashingReader:
    """Yields up to `expected_size` bytes of a file in blocks, from its current position.

    The job may still be writing the file, so only what was actually read can be described.
    `on_read` is told the size of each block that is read for the first time.
    """

    def __init__(
        self, source: IO[bytes], expected_size: int, on_read: Callable[[int], None] = lambda _: None
    ) -> None:
        self._source = source
        self._start = source.tell()
        self._on_read = on_read
        self.expected_size = expected_size
        """It shrinks if the file turns out to be shorter."""
        self.size = 0
        self.hasher = hashlib.sha256()
        self._lock = threading.Lock()
        self._is_closed = False

    def __iter__(self) -> Iterator[bytes]:
        return self.between(self.size, self.expected_size)

    def between(self, offset: int, end: int) -> Iterator[bytes]:
        """Yield a part of the file. It may start among the bytes that have been read already."""
        while offset < (end := min(end, self.expected_size)):
            is_new = offset == self.size
            block = self._read(
                offset, min(BLOCK, (end if is_new else min(end, self.size)) - offset)
            )
            if not block and not is_new:
                raise OSError("it was cut short while it was being sent")
            if not block:
                self.expected_size = self.size
                return
            if is_new:
                self.size += len(block)
                self.hasher.update(block)
                self._on_read(len(block))
            offset += len(block)
            yield block

    def close(self) -> None:
        """Leave the source alone from now on. An upload that was given up may yet wake up."""
        with self._lock:
            self._is_closed = True

    def _read(self, offset: int, size: int) -> bytes:
        with self._lock:
            if self._is_closed:
                raise Stalled
            self._source.seek(self._start + offset)
            return self._source.read(size)
