"""Repairs an append-only file that ends in zeros, as a power failure can leave it.

The file had grown, but its new data had not reached the disk. The server answers only after a
write has, so no one was told that the lost writes were done. The server itself drops a command
that is cut short, but it refuses a file with zeros.
"""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.values.units import MB, show_size

_SNAPSHOT_START = b"REDIS"
_SNAPSHOT_CHECKSUM_BYTES = 8


def trim_zeros(folder: Path, say: Callable[[str], None]) -> None:
    """Cut any zeros off the end of the file in a pool's folder, after making a copy of it.

    The pool's server must not be running.
    """
    path = _newest_part(folder)
    if not path.is_file():
        return
    size = path.stat().st_size
    with open(path, "rb") as file:
        # Redis 6.2's file may be just a snapshot, whose checksum can end in a zero.
        is_snapshot = file.read(len(_SNAPSHOT_START)) == _SNAPSHOT_START
        zeros = size - _end_of_data(file, size)
    if zeros <= (_SNAPSHOT_CHECKSUM_BYTES if is_snapshot else 0):
        return
    say(f"{path} ends in {show_size(zeros)} of zeros, as after a power failure. Repairing it.")
    copy = _keep_copy(path, folder)
    os.truncate(path, size - zeros)
    say(f"The zeros are cut off. The damaged file is kept as {copy}, which you may delete.")


def advise_on_damage(folder: Path, server: Path) -> str:
    """Say how to repair the file by hand, for damage whose repair may lose jobs."""
    manifest = _manifest(folder)
    data = manifest.parent if manifest.exists() else _newest_part(folder)
    checker = server.with_name(server.name.replace("-server", "-check-aof"))
    return (
        f"Its append-only file is damaged. Make a copy of {data}, and then run `{checker} --fix "
        f"{manifest if manifest.exists() else data}`, which drops all that follows the damage."
    )


def _manifest(folder: Path) -> Path:
    return folder / "appendonlydir" / "appendonly.aof.manifest"


def _newest_part(folder: Path) -> Path:
    """Return the file that the server last appended to. Before Redis 7 there is only one."""
    newest, manifest = folder / "appendonly.aof", _manifest(folder)
    if manifest.exists():
        for line in manifest.read_text(errors="replace").splitlines():
            words = line.split()  # For example: file NAME seq 2 type i
            fields = dict(zip(words[::2], words[1::2], strict=False))
            if fields.get("type") == "i" and "file" in fields:
                newest = manifest.parent / fields["file"]
    return newest


def _end_of_data(file: BinaryIO, size: int) -> int:
    """Return the position after the last byte that is not zero."""
    end = size
    while end > 0:
        start = file.seek(max(0, end - MB))
        if data := file.read(end - start).rstrip(b"\0"):
            return start + len(data)
        end = start
    return 0


def _keep_copy(path: Path, folder: Path) -> Path:
    copies = None
    try:
        copies = Path(tempfile.mkdtemp(prefix="damaged-", dir=folder))
        with open(shutil.copyfile(path, copies / path.name), "ab") as copy:
            os.fsync(copy.fileno())
    except OSError as error:
        if copies:
            shutil.rmtree(copies, ignore_errors=True)
        raise JobyardError(
            f"Cannot copy {path} before its repair: {error.strerror}. Make room for "
            f"{show_size(path.stat().st_size)} in {folder}, and try again."
        ) from None
    return copies / path.name
