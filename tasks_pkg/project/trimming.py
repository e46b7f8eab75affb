"""Keeps a machine's caches of code and of digests within their size limits."""

import contextlib
import os
import time
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.model.values.units import MB
from tasks_pkg.settings import Settings

_DIGESTS_LIMIT = 200 * MB
_MIN_IDLE_SECONDS = 600
"""A file that was used more recently than this may still be in use, and is never deleted."""
_STAT_BLOCK_BYTES = 512


class _CachedFile(NamedTuple):
    """Describes a file in a cache. The least recently used file sorts first."""

    last_used: float
    disk_usage: int
    path: str


def trim_caches(settings: Settings) -> None:
    """Delete files from this machine's caches of code and of digests, if they are too large."""
    _trim(settings.home / "code", settings.code_cache_limit)
    _trim(settings.home / "digests", _DIGESTS_LIMIT)


def _trim(folder: Path, limit: int) -> None:
    """Delete the least recently used files in a folder until it takes at most `limit` bytes."""
    files = _list_files(folder)
    excess = sum(file.disk_usage for file in files) - limit
    for file in sorted(files):
        if excess <= 0:
            return
        with contextlib.suppress(OSError):
            # A job may have used the file since it was listed.
            if os.stat(file.path).st_mtime < time.time() - _MIN_IDLE_SECONDS:
                os.unlink(file.path)
                excess -= file.disk_usage


def _list_files(folder: Path) -> list[_CachedFile]:
    files = []
    for parent, _, names in os.walk(folder):
        for name in names:
            path = f"{parent}/{name}"
            with contextlib.suppress(OSError):
                status = os.stat(path)
                disk_usage = status.st_blocks * _STAT_BLOCK_BYTES
                files.append(_CachedFile(status.st_mtime, disk_usage, path))
    return files
