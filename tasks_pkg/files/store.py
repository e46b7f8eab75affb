"""The file store: any fsspec URL, else the pool's Redis, and as a last resort the node's disk."""

import contextlib
import hashlib
import importlib.util
import os
import re
import socket
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from tasks_pkg.model.errors import FileUnavailable
from tasks_pkg.model.record import Stored
from tasks_pkg.model.values.address import redact
from tasks_pkg.model.values.text import one_line
from tasks_pkg.model.values.units import MB

BLOCK = 1 * MB
IN_REDIS = "pool:"


class RedisChunks(Protocol):
    def write(self, name: str, size: int, blocks: Iterable[bytes]) -> None: ...
    def read(self, name: str, start: int = 0) -> Iterator[bytes]: ...
    def delete(self, name: str) -> None: ...
    def missing(self, names: Sequence[str]) -> list[str]: ...


class FileStore:
    """Reads and deletes by reference, wherever that points."""

    def __init__(self, chunks: RedisChunks) -> None:
        self._chunks = chunks

    def read(self, stored: Stored, start: int = 0) -> Iterator[bytes]:
        """The content from `start` on. A whole read is checked against its digest at the end."""
        digest = hashlib.sha256()
        for block in self._read_blocks(stored, start):
            digest.update(block)
            yield block
        if start == 0 and digest.hexdigest() != stored.digest:
            raise FileUnavailable(f"{whereabouts(stored)} has changed since the job stored it.")

    def save(self, stored: Stored, path: Path, *, executable: bool = False) -> None:
        """Write the content to `path`, which is either replaced whole or left alone."""
        partial = path.with_name(f".jobyard-{os.urandom(6).hex()}")
        try:
            with open(partial, "xb") as file:
                file.writelines(self.read(stored))
            if executable:
                partial.chmod(partial.stat().st_mode | 0o100)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def has(self, stored: Stored) -> bool | None:
        """Whether it is still there; None if this machine cannot tell."""
        if stored.url.startswith(IN_REDIS):
            return not self._chunks.missing([stored.url.removeprefix(IN_REDIS)])
        try:
            filesystem, path = locate(stored.url)
            filesystem.invalidate_cache(path)
            return bool(filesystem.size(path) == stored.size)
        except FileNotFoundError:
            return False if stored.node in (None, socket.gethostname()) else None
        except Exception:  # noqa: BLE001 - each fsspec backend has errors of its own
            return None

    def delete(self, stored: Stored) -> bool:
        """Whether it is gone. What this machine cannot reach is left for one that can."""
        if stored.url.startswith(IN_REDIS):
            self._chunks.delete(stored.url.removeprefix(IN_REDIS))
            return True
        try:
            filesystem, path = locate(stored.url)
            filesystem.rm_file(path)
        except FileNotFoundError:
            return stored.node in (None, socket.gethostname())
        except Exception:  # noqa: BLE001 - each fsspec backend has errors of its own
            return False
        if stored.node:
            with contextlib.suppress(OSError):
                for folder in Path(path).parents[:2]:
                    folder.rmdir()
        return True

    def under(self, folder: str) -> list[Stored]:
        """What a folder of a store holds, without digests; nothing if it cannot be listed."""
        try:
            filesystem, path = locate(folder)
            filesystem.invalidate_cache(path)
            found = filesystem.ls(path, detail=True)
        except Exception:  # noqa: BLE001 - each fsspec backend has errors of its own
            return []
        node = socket.gethostname() if "file" in filesystem.protocol else None
        return [
            Stored(f"{folder}/{each['name'].rpartition('/')[2]}", each["size"], "", node)
            for each in found
        ]

    def _read_blocks(self, stored: Stored, start: int) -> Iterator[bytes]:
        if stored.url.startswith(IN_REDIS):
            yield from self._chunks.read(stored.url.removeprefix(IN_REDIS), start)
            return
        try:
            filesystem, path = locate(stored.url)
            with filesystem.open(path, "rb") as file:
                file.seek(start)
                while block := file.read(BLOCK):
                    yield block
        except Exception as error:  # noqa: BLE001 - each fsspec backend has errors of its own
            fix = (
                f"It stayed there because {stored.node_local_reason}. Copy it from that node."
                if stored.node_local_reason
                else "Check that it exists, and that this machine can reach the file store."
            )
            raise FileUnavailable(
                f"Cannot read {whereabouts(stored)} ({describe_error(error)}). {fix}"
            ) from None


def whereabouts(stored: Stored) -> str:
    return f"{stored.url} on {stored.node}" if stored.node else redact(stored.url)


def locate(url: str) -> tuple[Any, str]:
    import fsspec

    if url.startswith("/"):
        return fsspec.filesystem("file"), url
    if url.startswith("s3://") and importlib.util.find_spec("s3fs") is None:
        raise ImportError("s3fs is not installed; it comes with Jobyard's extra s3")
    filesystem, path = fsspec.core.url_to_fs(url)
    return filesystem, path


def describe_error(error: Exception) -> str:
    said = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    said = re.sub(r"(://[^:@/\s]*:)[^@\s]*@", r"\1***@", said)
    return one_line(redact(said) or type(error).__name__, 300).rstrip(".")
