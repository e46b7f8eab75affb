"""Makes new files on this machine's disks survive a power failure."""

import errno
import os
import sys
from pathlib import Path
from typing import BinaryIO

from tasks_pkg.model.values.units import MB

_WRITE_BACK_EVERY = 16 * MB


def append(file: BinaryIO, block: bytes) -> None:
    """Write a block, and now and then let the disk catch up, so that the final sync is short."""
    file.write(block)
    if sys.platform == "linux" and file.seekable() and file.tell() % _WRITE_BACK_EVERY < len(block):
        # Linux starts to write the dirty pages, without waiting, and drops the clean ones.
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def sync(path: Path, folders: int = 3) -> None:
    """Sync a new file and the folders above it, of which a stored file may have had two made."""
    if sys.platform == "win32":  # It syncs only what is open for writing, and no folder is.
        return
    for name in (path, *path.parents[:folders]):
        try:
            descriptor = os.open(name, os.O_RDONLY)
        except PermissionError:  # A folder that may only be entered is not one that we made.
            continue
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # Some network filesystems cannot sync a folder.
                raise
        finally:
            os.close(descriptor)
