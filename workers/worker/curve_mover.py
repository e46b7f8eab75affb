"""Moves long curves from Redis to the worker's file store, once no attempt writes to them."""

import io
import logging
import time

from tasks_pkg.files.time_limits import within
from tasks_pkg.files.uploads import Uploads
from tasks_pkg.model.errors import FileUnavailable
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from tasks_pkg.store.curves.curves import Move

logger = logging.getLogger("jobyard.worker")

_SECONDS_IN_A_TURN = 5
_STALL_SECONDS = 30
_PAUSE_AFTER_FAILURE = 60


class CurveMover:
    """Takes curves from its host's list. Any number of workers may do so at once."""

    def __init__(self, settings: Settings, store: Store, worker_name: str) -> None:
        self._worker_name = worker_name
        self._settings = settings
        self._store = store
        self._files = store.file_store()
        self._time_limit = within(_STALL_SECONDS)
        self._has_seen_old_jobs = False
        self._paused_until = 0.0

    def move_some(self) -> None:
        """Move the curves that wait, for a few seconds at most."""
        if not (self._settings.files or self._store.file_directory.usable_listing):
            return
        end = time.monotonic() + _SECONDS_IN_A_TURN
        while self._paused_until <= time.monotonic() < end:
            if move := self._store.curves.take_long_curve(self._worker_name):
                self._try(move)
            elif self._has_seen_old_jobs:
                return
            else:
                self._has_seen_old_jobs = self._store.curves.offer_old_curves()

    def _try(self, move: Move) -> None:
        try:
            self._move(move)
        except (FileUnavailable, OSError) as error:
            logger.warning("A long curve stays in Redis for now. %s", error)
            self._paused_until = time.monotonic() + _PAUSE_AFTER_FAILURE

    def _move(self, move: Move) -> None:
        if not (stored := self._store.curves.get(move.output, move.metric)):
            return
        packed = stored.packed(self._files)
        data, prefix = packed.to_file(), f"{move.folder}/curve"
        chunks, server = self._store.file_chunks, self._store.file_server
        uploads = Uploads(chunks, server, self._settings, prefix, 0, self._time_limit)
        file = uploads.put(io.BytesIO(data), len(data), move.metric, allow_local_fallback=False)
        self._store.curves.commit(move, stored, packed, file)
