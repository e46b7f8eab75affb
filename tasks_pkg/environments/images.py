"""Finds the digest of a container image, and the runtimes that this machine has."""

import hashlib
import os
import re
import shutil
import stat
import subprocess
from pathlib import Path

from tasks_pkg.environments.memo import remembered
from tasks_pkg.model.places.images import APPTAINER, PODMAN, path_of
from tasks_pkg.project.digests import digest_of, saved_digest_of
from tasks_pkg.project.fingerprint import is_settled, stamp_of

_PINNED = re.compile(r"@(sha256:[0-9a-f]{64})$")
_INSPECT_TIMEOUT = 60


def find_runtimes() -> dict[str, str]:
    """Return the program of each runtime that this machine has. Apptainer was once Singularity."""
    programs = {
        APPTAINER: shutil.which("apptainer") or shutil.which("singularity"),
        PODMAN: shutil.which("podman"),
    }
    return {name: program for name, program in programs.items() if program}


def find_digest(image: str, home: Path) -> str | None:
    """Return an image's digest, or None if this machine cannot tell without fetching it."""
    if pinned := pinned_digest(image):
        return pinned
    if (path := path_of(image)) is None:
        return podman_id(image.removeprefix("docker://"))
    try:
        if os.path.isdir(path):
            digest = _digest_of_folder(path, home)
        else:
            digest = saved_digest_of(path, os.stat(path), home)
    except OSError:
        return None
    return f"sha256:{digest}"


def pinned_digest(image: str) -> str | None:
    """Return the digest that an image's name has in it, if any."""
    pinned = _PINNED.search(image)
    return pinned[1] if pinned else None


def _digest_of_folder(top: str, home: Path) -> str:
    """Hash a root filesystem's paths, with their modes, and the content of its files and links."""
    paths = (
        f"{parent}/{name}" for parent, folders, files in os.walk(top) for name in folders + files
    )
    statuses = {path: os.lstat(path) for path in sorted(paths)}

    def content(path: str, status: os.stat_result) -> str:
        if stat.S_ISLNK(status.st_mode):
            return os.readlink(path)
        return digest_of(path, status) if stat.S_ISREG(status.st_mode) else ""

    def digest() -> bytes:
        listing = [
            (path.removeprefix(top), status.st_mode, content(path, status))
            for path, status in statuses.items()
        ]
        return hashlib.sha256(repr(listing).encode()).hexdigest().encode()

    if not all(map(is_settled, statuses.values())):
        return digest().decode()
    return remembered(home, (top, list(map(stamp_of, statuses.values()))), digest).decode()


def podman_id(reference: str) -> str | None:
    """Return the id of an image that Podman has on this machine, or None."""
    if not (podman := shutil.which("podman")):
        return None
    command = [podman, "image", "inspect", "--format", "{{.Id}}", "--", reference]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_INSPECT_TIMEOUT, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return f"sha256:{done.stdout.decode().strip()}"
