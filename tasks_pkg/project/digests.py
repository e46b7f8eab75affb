"""Hashes files, and remembers each digest until its file changes."""

import contextlib
import hashlib
import json
import os
from pathlib import Path

from tasks_pkg.model.places.paths import to_posix
from tasks_pkg.model.values.units import MB
from tasks_pkg.project.fingerprint import Stamp, is_settled, stamp_of

_MIN_SIZE_TO_SAVE_DIGEST = 1 * MB
_BLOCK_BYTES = 1 << 20

_known_digests: dict[str, tuple[Stamp, str]] = {}
"""The stamp and digest of each file that this process has hashed, by its absolute path."""


def digest_of(path: str, status: os.stat_result) -> str:
    """Return the SHA-256 of a file's first `status.st_size` bytes.

    This process does not read a settled file again until its stamp changes.
    """
    key, stamp = to_posix(path), stamp_of(status)
    if known := _known_digests.get(key):
        known_stamp, known_digest = known
        if known_stamp == stamp:
            return known_digest
    was_settled = is_settled(status)
    hasher = hashlib.sha256()
    remaining = status.st_size
    with open(path, "rb", buffering=0) as file:
        while block := file.read(min(remaining, _BLOCK_BYTES)):
            hasher.update(block)
            remaining -= len(block)
    digest = hasher.hexdigest()
    if was_settled:
        _known_digests[key] = (stamp, digest)
    return digest


def forget_digest(path: str) -> None:
    """Make `digest_of` read a file again, although its stamp has not changed."""
    _known_digests.pop(to_posix(path), None)


def saved_digest_of(path: str, status: os.stat_result, home: Path) -> str:
    """Return the digest of a file that is not shipped, and so may be huge.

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
