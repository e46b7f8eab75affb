"""Keeps a machine's caches of code and of digests within their size limits."""

import contextlib
import os
import time
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.model.places import systems
from tasks_pkg.model.values.units import MB, STAT_BLOCK_BYTES
from tasks_pkg.project.unpack import PARTIAL, code_cache_folder
from tasks_pkg.settings import Settings

_DIGESTS_LIMIT = 200 * MB
_MIN_IDLE_SECONDS = 600
"""A file that was used more recently than this may still be in use."""


class CachedFile(NamedTuple):
    """Describes a file in a cache. The least recently used file sorts first."""

    last_used: float
    disk_usage: int
    path: str


def trim_caches(settings: Settings) -> None:
    """Delete files from this machine's caches of code and of digests, if they are too large."""
    _trim(code_cache_folder(settings.home), settings.code_cache_limit)
    _trim(settings.home / "digests", _DIGESTS_LIMIT)


def empty_code_cache(home: Path) -> list[CachedFile]:
    """Delete this machine's cached code, but for downloads under way, and return what went."""
    deleted = []
    for file in _list_files(code_cache_folder(home)):
        with contextlib.suppress(OSError):
            if not os.path.basename(file.path).startswith(PARTIAL) or _is_idle(file.path):
                os.unlink(file.path)
                deleted.append(file)
    return deleted


def _trim(folder: Path, limit: int) -> None:
    """Delete the least recently used files in a folder until it takes at most `limit` bytes."""
    files = _list_files(folder)
    excess = sum(file.disk_usage for file in files) - limit
    for file in sorted(files):
        if excess <= 0:
            return
        with contextlib.suppress(OSError):
            if _is_idle(file.path):
                os.unlink(file.path)
                excess -= file.disk_usage


def _is_idle(path: str) -> bool:
    """Look at the file again, since a job may have used it after it was listed."""
    return os.stat(path).st_mtime < time.time() - _MIN_IDLE_SECONDS


def _list_files(folder: Path) -> list[CachedFile]:
    files = []
    for parent, _, names in os.walk(folder):
        for name in names:
            path = f"{parent}/{name}"
            with contextlib.suppress(OSError):
                status = os.stat(path)
                files.append(CachedFile(status.st_mtime, _disk_usage(status), path))
    return files


def _disk_usage(status: os.stat_result) -> int:
    return status.st_size if systems.IS_WINDOWS else status.st_blocks * STAT_BLOCK_BYTES
