"""Lists the worker's own packages for a client that is about to take a cached result."""

import contextlib
import threading
from collections.abc import Callable

from tasks_pkg.environments.installed.installation import own_installation
from tasks_pkg.files.parallel import in_background
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from workers.pool_errors import POOL_ERRORS


class OwnPackages:
    """Reads the packages when asked, in a thread of its own, so that a slow disk costs no lease."""

    def __init__(self, settings: Settings, store: Store, announce: Callable[[], None]) -> None:
        self._home = settings.home
        self._store = store.without_retries()
        self._announce = announce
        self._reading = threading.Lock()
        self.latest: tuple[str | None, int] = None, 0
        """The blob that lists them, and how often they have been read."""

    def read_ahead(self) -> None:
        """Read them for this process alone, so that its first job need not wait for that."""
        in_background(lambda: own_installation(self._home).environment)

    def read_soon(self) -> None:
        in_background(self._read)

    def _read(self) -> None:
        with self._reading, contextlib.suppress(OSError, *POOL_ERRORS):
            environment = own_installation(self._home).environment
            self.latest = self._store.blobs.put_note(environment.encoded), self.latest[1] + 1
            self._announce()
