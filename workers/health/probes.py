"""Tries the parts of a node. Each probe returns what is wrong, as a phrase, or None."""

import os
import tempfile
from pathlib import Path

from tasks_pkg.model.values.units import KB

DISK_PROBE_BYTES = 256 * KB


def disk(folder: Path) -> str | None:
    """Write a file in a new folder. That also finds a quota, no inodes, or a read-only mount."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="probe-", dir=folder) as inner:
            # Random bytes take their full size on a filesystem that compresses.
            Path(inner, "file").write_bytes(os.urandom(DISK_PROBE_BYTES))
    except OSError as error:
        return f"its disk takes no files in {folder} ({error.strerror}). Make room there"
    return None
