"""Names the files in the embedded pool's folder, and reads and writes the small ones."""

import socket
from pathlib import Path

from msgspec import Struct

from tasks_pkg.local.own_files import make_private_folder, write_atomically, write_private
from tasks_pkg.model.codec import decode, encode
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.options import Options
from tasks_pkg.network.tunnel import LAUNCHER
from tasks_pkg.settings import Settings


class StartOptions(Struct, frozen=True):
    """The options that the pool was last started with, which are the next start's defaults."""

    queues: tuple[str, ...] = (Options().queue,)
    slots: int | None = None
    listen: tuple[str, int] | None = None
    server: str | None = None
    """The server's program, kept since Redis and Valkey cannot read each other's newest files."""


class Trouble(Struct, frozen=True):
    """Something that the daemon has found wrong, with its fix."""

    text: str
    needs_user: bool = True
    """Whether it lasts until the user does something."""


class Layout:
    """The embedded pool's folder, which the daemon shares with those that start and stop it."""

    def __init__(self, settings: Settings) -> None:
        self._home = settings.home
        self.folder = settings.home / "pool"
        self.socket = settings.socket
        self.start_stop_lock = self.folder / "turn.lock"
        """A process holds this lock while it starts or stops the pool."""
        self.alive_lock = self.folder / "alive.lock"
        """The daemon and the server both hold this lock, so two servers never share the data."""
        self.wanted = self.folder / "wanted"
        """This file exists from a start until `jobyard down`, and so tells a death from a stop."""
        self.listen_config = self.folder / "server.conf"
        """The server's address and password go here, since every user can read a command line."""
        self.nodes = self.folder / "nodes"
        """The records of the added nodes."""
        # Jobyard 0.1 gave these two their names, and a pool that it started may still be running.
        self.pid_file = self.folder / "steward.pid"
        self.daemon_log = self.folder / "steward.log"
        self._options_file = self.folder / "plan.json"
        self._host_file = self.folder / "host"
        self._troubles_file = self.folder / "troubles.json"
        self._restarts_file = self.folder / "restarts"

    def log(self, service: str) -> Path:
        return self.folder / f"{service}.log"

    def create(self) -> None:
        """Create the pool's folders, which only this user may enter."""
        try:
            for folder in (self._home, self.folder, self.socket.parent):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise JobyardError(
                f"Cannot make {error.filename}: {error.strerror}. "
                "Set JOBYARD_HOME to a folder that you can write to."
            ) from None
        make_private_folder(self.socket.parent)

    def read_options(self) -> StartOptions:
        """Return the options of the last start, or the defaults if there was none."""
        if not self._options_file.exists():
            return StartOptions()
        return decode(self._options_file.read_bytes(), StartOptions)

    def write_options(self, options: StartOptions) -> None:
        write_atomically(self._options_file, encode(options))

    def read_host(self) -> str | None:
        """Return the name of the machine that last started the pool. Jobyard 0.1 wrote none."""
        try:
            return self._host_file.read_text().strip() or None
        except FileNotFoundError:
            return None

    def write_host(self) -> None:
        write_atomically(self._host_file, socket.gethostname().encode())

    def write_launcher(self, script: str) -> None:
        """Write the script by which a client's tunnel runs the pool's own Jobyard."""
        write_private(self._home / LAUNCHER, script)
        (self._home / LAUNCHER).chmod(0o700)

    def read_troubles(self) -> list[Trouble]:
        """Return what the current daemon last reported."""
        try:
            return decode(self._troubles_file.read_bytes(), list[Trouble])
        except FileNotFoundError:
            return []

    def write_troubles(self, troubles: list[Trouble]) -> None:
        write_atomically(self._troubles_file, encode(troubles))

    def read_restart_count(self) -> int:
        """Return how often the current daemon has restarted a service that died."""
        try:
            return int(self._restarts_file.read_bytes())
        except (FileNotFoundError, ValueError):
            return 0

    def count_restart(self) -> None:
        """Add one to the restart count. Only the daemon calls this, so it needs no lock."""
        write_atomically(self._restarts_file, b"%d\n" % (self.read_restart_count() + 1))

    def forget_last_daemon(self) -> None:
        """Delete the restart count and the troubles, which a new daemon starts without."""
        self._troubles_file.unlink(missing_ok=True)
        self._restarts_file.unlink(missing_ok=True)
