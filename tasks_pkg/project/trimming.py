"""Keeps a machine's caches of code and of digests within bounds."""

import contextlib
import os
import time
from pathlib import Path

from tasks_pkg.model.values.units import MB
from tasks_pkg.settings import Settings

_DIGESTS_LIMIT = 200 * MB
_MIN_IDLE_SECONDS = 600


def trim_caches(settings: Settings) -> None:
    _trim(settings.home / "code", settings.code_cache_limit)
    _trim(settings.home / "digests", _DIGESTS_LIMIT)


def _trim(folder: Path, limit: int) -> None:
    """The least recently used go first."""
    files = []
    for parent, _, names in os.walk(folder):
        for path in (f"{parent}/{name}" for name in names):
            with contextlib.suppress(OSError):
                status = os.stat(path)
                files.append((status.st_mtime, 512 * status.st_blocks, path))
    excess = sum(size for _, size, _ in files) - limit
    for _, size, path in sorted(files):
        if excess <= 0:
            return
        with contextlib.suppress(OSError):
            if os.stat(path).st_mtime < time.time() - _MIN_IDLE_SECONDS:
                os.unlink(path)
                excess -= size
