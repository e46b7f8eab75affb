"""Asks the embedded pool's server about its append-only file, and keeps that file small."""

import contextlib
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.values.units import MB, show_size
from tasks_pkg.store import Store

_WASTE_TO_IGNORE = 32 * MB
_SECONDS_BETWEEN_CHECKS = 2
_SECONDS_BETWEEN_REWRITES = 60


class Loading(NamedTuple):
    """How far the server has come with reading its data."""

    percent: float
    total_bytes: int

    def __str__(self) -> str:
        return f"{self.percent:.0f}% of {show_size(self.total_bytes)}"


def read_loading(store: Store) -> Loading | None:
    """Return the server's progress, or None if it is not loading or does not answer."""
    try:
        info = store.client.call(lambda redis: redis.info("persistence"))
    except JobyardError:
        return None
    if not info.get("loading"):
        return None
    return Loading(info["loading_loaded_perc"], info["loading_total_bytes"])


class Compactor:
    """Has the server rewrite its append-only file when most of that is data that was deleted.

    Redis does so by itself only when the file has doubled since the last rewrite.
    """

    def __init__(self, store: Store, folder: Path) -> None:
        self._store = store
        self._folder = folder
        self._check_at = 0.0

    def step(self) -> None:
        """Start a rewrite, if a check is due and finds the need and the room for one."""
        if time.monotonic() < self._check_at:
            return
        self._check_at = time.monotonic() + _SECONDS_BETWEEN_CHECKS
        with contextlib.suppress(JobyardError, OSError):
            if self._should_rewrite():
                self._check_at = time.monotonic() + _SECONDS_BETWEEN_REWRITES
                self._store.client.call(lambda redis: redis.bgrewriteaof())

    def _should_rewrite(self) -> bool:
        info = self._store.client.call(lambda redis: redis.info())
        if info["loading"] or info["aof_rewrite_in_progress"]:
            return False
        # The new file is written beside the old one, and is about as large as the data in memory.
        live_bytes: int = info["used_memory"]
        is_wasteful: bool = info.get("aof_current_size", 0) > 2 * live_bytes + _WASTE_TO_IGNORE
        return is_wasteful and shutil.disk_usage(self._folder).free > live_bytes + _WASTE_TO_IGNORE
