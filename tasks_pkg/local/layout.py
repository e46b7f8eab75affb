"""The embedded pool's folder, and the plan that it was last started with."""

import os
import stat
from pathlib import Path

from msgspec import Struct

from tasks_pkg.model.codec import decode, encode
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.options import Options
from tasks_pkg.settings import Settings

DIED = "has ended"
"""In each line of the steward's log that tells of a restart."""


class StartOptions(Struct, frozen=True):
    queues: tuple[str, ...] = (Options().queue,)
    slots: int | None = None
    listen: tuple[str, int] | None = None
    server: str | None = None
    """Kept from start to start, since Redis and Valkey cannot read each other's newest files."""


class Layout:
    def __init__(self, settings: Settings) -> None:
        self._home = settings.home
        self.folder = settings.home / "pool"
        self.socket = settings.socket
        self.start_stop_lock = self.folder / "turn.lock"
        """Held while someone starts or stops the pool."""
        self.alive_lock = self.folder / "alive.lock"
        """Held by the steward and by the server, so two servers never share the data."""
        self.pid_file = self.folder / "steward.pid"
        self.listen_config = self.folder / "server.conf"
        """What the server is told of listening, since a command line is for all to see."""
        self._options_file = self.folder / "plan.json"

    def log(self, service: str) -> Path:
        return self.folder / f"{service}.log"

    def create(self) -> None:
        try:
            for folder in (self._home, self.folder, self.socket.parent):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise JobyardError(
                f"Cannot make {error.filename}: {error.strerror}. "
                "Set JOBYARD_HOME to a folder that you can write to."
            ) from None
        status = self.socket.parent.lstat()
        if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode):
            raise JobyardError(f"{self.socket.parent} is not your own folder. Have it removed.")

    def read_options(self) -> StartOptions:
        return decode(self._options_file.read_bytes(), StartOptions) if self._options_file.exists() else StartOptions()

    def write_options(self, plan: StartOptions) -> None:
        partial = self._options_file.with_suffix(".partial")
        partial.write_bytes(encode(plan))
        partial.replace(self._options_file)
