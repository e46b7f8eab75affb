"""Hashes files that are not shipped, which may be huge, only once for a machine."""

import contextlib
import hashlib
import json
import os
from pathlib import Path

from tasks_pkg.model.values.units import MB
from tasks_pkg.project.fingerprint import is_settled, stamp_of
from tasks_pkg.project.snapshot import digest_of

_MIN_SIZE_TO_SAVE_DIGEST = 1 * MB


def saved_digest_of(path: str, status: os.stat_result, home: Path) -> str:
    """Return the digest of a file.

    A large file's digest is saved under `home`, so that no process reads the file again until its
    stamp changes.
    """
    if status.st_size < _MIN_SIZE_TO_SAVE_DIGEST:
        return digest_of(path, status)
    saved = home / "digests" / hashlib.sha256(os.fsencode(path)).hexdigest()
    with contextlib.suppress(OSError, ValueError):
        *saved_stamp, saved_digest = json.loads(saved.read_text())
        if tuple(saved_stamp) == stamp_of(status):
            return str(saved_digest)
    was_settled = is_settled(status)
    digest = digest_of(path, status)
    if was_settled:
        with contextlib.suppress(OSError):
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.write_text(json.dumps([*stamp_of(status), digest]))
    return digest
