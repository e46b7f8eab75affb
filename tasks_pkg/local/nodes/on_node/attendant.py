"""Looks after a node's worker for as long as one connection from the pool lasts.

The pool runs it as `python -m tasks_pkg.local.nodes.on_node.attendant FOLDER`. The worker is no
part of that connection, so its jobs go on while the link is down, and the next attendant finds it.
"""

import contextlib
import hashlib
import os
import queue
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import psutil

from tasks_pkg.files.locks import locked
from tasks_pkg.files.served.listing import socket_beside
from tasks_pkg.local.nodes.on_node import messages
from tasks_pkg.local.nodes.on_node.folder import FINISHED, NodeFolder
from tasks_pkg.local.own_files import make_private_folder, rotate_log
from tasks_pkg.local.services import NEUTRAL_FOLDER, worker_command
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.values.text import last_line

_POLL_SECONDS = 0.2
_LOG_TAIL_BYTES = 2000


class Attendant:
    """Obeys the orders on its standard input, and reports on its standard output."""

    def __init__(self, folder: NodeFolder) -> None:
        self._folder = folder
        name = hashlib.sha256(os.fsencode(folder.path)).hexdigest()[:16]
        # A home may be on NFS, or have too long a path for a socket.
        self._socket = Path(f"/tmp/jobyard-{os.getuid()}/node-{name}.sock")
        self._orders: queue.SimpleQueue[messages.Message | None] = queue.SimpleQueue()
        """None says that the connection has ended."""
        self._was_stopped = False

    def attend(self) -> None:
        threading.Thread(target=self._read_orders, daemon=True).start()
        make_private_folder(self._socket.parent)
        self._remove_sockets()
        _say(messages.Ready(str(self._socket)))
        if not isinstance(order := self._orders.get(), messages.Start):
            return
        command = worker_command(order.queues, order.slots, order.worker_name)
        with locked(Path(self._folder.install) / "start.lock"):
            worker = self._find_worker()
            is_as_ordered = worker is None or worker.cmdline() == command
            if not (worker or order.only_if_running):
                worker = self._start_worker(command, order.variables)
        if worker:
            _say(messages.Running(worker.pid, socket.gethostname(), is_as_ordered))
            if not self._watch(worker):
                return
        _say(messages.Ended(self._last_words(), _signal_that_ended(worker) if worker else None))
        if order.only_if_running or self._was_stopped:
            self._remove_sockets()
            with contextlib.suppress(OSError):  # Another node of this account may use it.
                self._socket.parent.rmdir()

    def _read_orders(self) -> None:
        with open(0, "rb", buffering=0, closefd=False) as lines:
            for order in filter(None, map(messages.from_line, lines)):
                self._orders.put(order)
        self._orders.put(None)

    def _watch(self, worker: psutil.Process) -> bool:
        """Obey orders. Return true if the worker ends, and false if the connection does."""
        while _is_alive(worker):
            rotate_log(Path(self._folder.worker_log))
            if not (self._socket.exists() and socket_beside(self._socket).exists()):
                raise JobyardError(f"Its sockets in {self._socket.parent} were deleted")
            with contextlib.suppress(queue.Empty, psutil.NoSuchProcess):
                if (order := self._orders.get(timeout=_POLL_SECONDS)) is None:
                    return False
                if isinstance(order, messages.Stop):
                    self._stop(worker, order.count)
                elif isinstance(order, messages.Joined):
                    self._remove_older_builds()
        return True

    def _stop(self, worker: psutil.Process, count: int) -> None:
        """Signal the worker, unless an attendant of an earlier connection has done that."""
        self._was_stopped = True
        stops = Path(self._folder.worker_stops)
        if not stops.exists() or stops.stat().st_size < count:
            worker.terminate()
            with contextlib.suppress(OSError):
                stops.write_text("." * count)

    def _find_worker(self) -> psutil.Process | None:
        """Return the worker if it runs. After a reboot, its id may be another process's."""
        with contextlib.suppress(OSError, ValueError, psutil.Error):
            process = psutil.Process(int(Path(self._folder.worker_pid).read_text()))
            words = process.cmdline()
            if "celery" in words and words[0].startswith(f"{self._folder.builds}/"):
                return process
        return None

    def _start_worker(self, command: list[str], variables: dict[str, str]) -> psutil.Process:
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("CELERY_", "SSH_", "PYTHONPATH", "PYTHONHOME"))
        }
        Path(self._folder.worker_stops).unlink(missing_ok=True)
        env |= variables
        env |= {
            "JOBYARD_HOME": str(self._folder.home),
            "JOBYARD_URL": f"redis+socket://{self._socket}",
        }
        with open(self._folder.worker_log, "ab") as log:
            worker = psutil.Popen(
                command,
                env=env,
                cwd=NEUTRAL_FOLDER,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            Path(self._folder.worker_pid).write_text(str(worker.pid))
        except OSError:  # Without that file, the next attendant would start a second worker.
            worker.kill()
            raise
        return worker

    def _remove_older_builds(self) -> None:
        added_at = Path(sys.prefix, FINISHED).stat().st_mtime
        for marker in Path(self._folder.builds).glob(f"*/{FINISHED}"):
            if marker.stat().st_mtime < added_at:
                marker.unlink()
                shutil.rmtree(marker.parent, ignore_errors=True)

    def _remove_sockets(self) -> None:
        """sshd neither removes the sockets of an earlier connection nor replaces them."""
        for path in (self._socket, socket_beside(self._socket)):
            path.unlink(missing_ok=True)

    def _last_words(self) -> str:
        with contextlib.suppress(OSError), open(self._folder.worker_log, "rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
            return last_line(log.read())
        return ""


def _is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _signal_that_ended(process: psutil.Process) -> int | None:
    """Return it if there was one. Only the attendant that started a worker can know that."""
    with contextlib.suppress(psutil.Error):
        return -code if (code := process.wait(1) or 0) < 0 else None
    return None


def _say(message: messages.Message) -> None:
    os.write(sys.stdout.fileno(), messages.to_line(message))


if __name__ == "__main__":
    try:
        Attendant(NodeFolder(sys.argv[1])).attend()
    except (JobyardError, OSError) as error:
        sys.exit(str(error))
