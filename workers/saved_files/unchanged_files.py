"""Remembers which of a job's files are certainly as they were uploaded, to save reading them."""

import contextlib
import os
import time
from pathlib import Path

from tasks_pkg.project.fingerprint import SETTLED_NS, Stamp, stamp_of
from tasks_pkg.runtime.process_tree import processes

_MARKER = "save-began"


class UnchangedFiles:
    """Keeps the stamp that each file had when it was last read, if any write would change that.

    Two kinds of write would not: one in the same tick of the filesystem's clock as the last, and
    one through a memory map. `folder` is on the workspace's filesystem, and gives us that clock.
    """

    def __init__(self, folder: Path) -> None:
        self._marker = folder / _MARKER
        self._stamps: dict[str, Stamp] = {}
        self._began_ns: dict[int, int] = {}
        """When the current pass began, by the clock of the device that it was read from."""
        self._settled_ns = 0
        """The time that is used in its place for files on any other device."""
        self._mapped_inodes: set[int] = set()

    def begin_pass(self) -> None:
        """Call this before reading the status of any file that will be given to `note`."""
        self._began_ns, self._settled_ns = {}, time.time_ns() - SETTLED_NS
        with contextlib.suppress(OSError):
            self._marker.touch()
            status = self._marker.stat()
            self._began_ns = {status.st_dev: status.st_ctime_ns}
        self._mapped_inodes = inodes_mapped_for_writing()

    def note(self, name: str, status: os.stat_result) -> None:
        """Remember the status that a file had before it was read."""
        began_ns = self._began_ns.get(status.st_dev, self._settled_ns)
        if status.st_ctime_ns < began_ns and status.st_ino not in self._mapped_inodes:
            self._stamps[name] = stamp_of(status)
        else:
            self._stamps.pop(name, None)

    def has(self, name: str, status: os.stat_result) -> bool:
        return self._stamps.get(name) == stamp_of(status)


def inodes_mapped_for_writing() -> set[int]:
    """Return the files that any job of this worker could change through a shared memory map."""
    inodes = set()
    for pid in processes.descendants(os.getpid()):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/maps", "rb") as maps:
            for _, permissions, _, _, inode, *_ in map(bytes.split, maps):
                if permissions.endswith(b"s"):
                    inodes.add(int(inode))
    return inodes
