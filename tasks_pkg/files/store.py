"""Reads and deletes stored files.

A file is at an fsspec URL, in the folder of the pool's file server or in the pool's Redis, or as a
last resort on the disk of its node.
"""

import contextlib
import hashlib
import itertools
import os
import re
import socket
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from tasks_pkg.files import urls
from tasks_pkg.files.parallel import in_parallel
from tasks_pkg.files.progress import Meter, OnProgress
from tasks_pkg.files.served.client import FileServer, ServedPath
from tasks_pkg.files.time_limits import Stalled, TimeLimit, each_within, within
from tasks_pkg.model.errors import FileUnavailable, PoolUnreachable
from tasks_pkg.model.places.address import redact
from tasks_pkg.model.record import Stored
from tasks_pkg.model.values.text import one_line

IN_REDIS = "pool:"
"""The prefix of the URL of a file that is stored in the pool's Redis."""

_STALL_SECONDS = 30

_T = TypeVar("_T")


class RedisChunks(Protocol):
    """Stores named files in Redis. The store implements this, from the layer above."""

    def write(self, name: str, size: int, blocks: Iterable[bytes]) -> None: ...
    def read(self, name: str, start: int = 0) -> Iterator[bytes]: ...
    def write_many(self, size: int, items: Iterable[tuple[str, bytes]]) -> None: ...
    def read_many(self, items: Iterable[tuple[str, int]]) -> Iterator[Iterator[bytes]]: ...
    def delete(self, *names: str) -> None: ...
    def missing(self, names: Sequence[str]) -> list[str]: ...
    def used_memory(self) -> int: ...


class Target(NamedTuple):
    """Says where on this machine a stored file is to be saved. Its folder must exist."""

    stored: Stored
    path: Path
    executable: bool = False


class _Stopped(Exception):
    """Ends the saving of a file that is no longer wanted."""


class FileStore:
    """Reads and deletes the file that a `Stored` refers to, wherever it is."""

    def __init__(
        self, chunks: RedisChunks, server: FileServer, time_limit: TimeLimit | None = None
    ) -> None:
        self._server = server
        self._time_limit = time_limit or within(_STALL_SECONDS)
        self._skipping_until = 0.0
        self._chunks = chunks

    def read(self, stored: Stored, start: int = 0) -> Iterator[bytes]:
        """Yield a file's content in blocks, from the offset `start`.

        A read of the whole file is checked against its digest after the last block.
        """
        blocks = self._read_blocks(stored, start)
        return blocks if start else _checked(stored, blocks)

    def save_many(
        self,
        targets: Sequence[Target],
        *,
        on_progress: OnProgress | None = None,
        on_unavailable: Callable[[Target, FileUnavailable], None] | None = None,
        is_stopped: Callable[[], bool] = lambda: False,
    ) -> None:
        """Save files in few round trips, until `is_stopped()` is true.

        Each path is either replaced whole or left alone.
        A file that cannot be read raises, unless there is an `on_unavailable` to take the error.
        That is called in this thread, and the other two callbacks in any.
        """
        meter = Meter(sum(target.stored.size for target in targets), on_progress)
        has_ended = threading.Event()

        def metered(blocks: Iterable[bytes]) -> Iterator[bytes]:
            for block in blocks:
                if has_ended.is_set() or is_stopped():
                    raise _Stopped
                meter.advance(len(block))
                yield block

        def save(target: Target, blocks: Iterable[bytes] | None = None) -> FileUnavailable | None:
            blocks = _checked(target.stored, blocks) if blocks else self.read(target.stored)
            try:
                _write_whole(target, metered(blocks))
            except FileUnavailable as error:
                return error
            return None

        in_redis = [target for target in targets if is_in_redis(target.stored)]
        elsewhere = [target for target in targets if not is_in_redis(target.stored)]
        contents = self._chunks.read_many(
            (name_in_redis(target.stored), target.stored.size) for target in in_redis
        )
        with (
            contextlib.suppress(_Stopped),
            contextlib.closing(in_parallel(save, elsewhere)) as rest,
        ):
            errors = itertools.chain(map(save, in_redis, contents), rest)
            try:
                for target, error in zip([*in_redis, *elsewhere], errors, strict=True):
                    if error and on_unavailable:
                        on_unavailable(target, error)
                    elif error:
                        raise error
            finally:
                has_ended.set()

    def has_many(self, files: Sequence[Stored]) -> Iterator[bool | None]:
        """Yield what `has` would return for each file, in few round trips."""
        in_redis, elsewhere = _by_place(files)
        missing = set(self._chunks.missing([name_in_redis(file) for file in in_redis]))
        with contextlib.closing(in_parallel(self.has, elsewhere)) as answers:
            for file in files:
                yield name_in_redis(file) not in missing if is_in_redis(file) else next(answers)

    def has(self, stored: Stored) -> bool | None:
        """Return whether a file is still stored, or None if this machine cannot tell."""
        if is_in_redis(stored):
            return not self._chunks.missing([name_in_redis(stored)])
        served = None
        try:
            if served := self._on_server(stored.url, self._unless_hung):
                return self._server.size(served.name) == stored.size
            return self._unless_hung(lambda: urls.size_at(stored.url)) == stored.size
        except FileNotFoundError:
            return None if _may_be_elsewhere(stored, served) else False
        except Exception:  # noqa: BLE001 - each fsspec backend has errors of its own
            return None

    def delete(self, stored: Stored) -> bool:
        """Delete a file, and return whether it is now gone.

        A file that this machine cannot reach is left for a machine that can.
        """
        if is_in_redis(stored):
            self._chunks.delete(name_in_redis(stored))
            return True
        served = None
        try:
            if served := self._on_server(stored.url, self._unless_hung):
                self._server.delete(served.name)
            else:
                self._unless_hung(lambda: urls.delete_at(stored))
        except FileNotFoundError:
            return not _may_be_elsewhere(stored, served)
        except Exception:  # noqa: BLE001 - each fsspec backend has errors of its own
            return False
        return True

    def delete_many(self, files: Sequence[Stored]) -> None:
        """Delete those of these files that this machine can reach, in few round trips."""
        in_redis, elsewhere = _by_place(files)
        self._chunks.delete(*map(name_in_redis, in_redis))
        list(in_parallel(self.delete, elsewhere))

    def list_folder(self, folder: str) -> list[Stored]:
        """List a folder of a file store, without digests. Return an empty list if that fails."""
        try:
            if served := self._on_server(folder, self._unless_hung):
                return self._server.list_folder(served)
            return self._unless_hung(lambda: urls.list_at(folder))
        except Exception:  # noqa: BLE001 - each fsspec backend has errors of its own
            return []

    def _on_server(
        self, url: str, limit: Callable[[Callable[[], bool]], bool]
    ) -> ServedPath | None:
        """Return a path's place on the file server, unless this machine can do without that."""
        served = self._server.locate(url)
        return None if served is None or limit(served.is_visible) else served

    def _unless_hung(self, action: Callable[[], _T]) -> _T:
        """Make a call that can be done without. After a hang, such calls are skipped for a while.

        Otherwise each of thousands of files would wait for the whole limit.
        """
        if time.monotonic() < self._skipping_until:
            raise Stalled
        try:
            return self._time_limit(action)
        except Stalled:
            self._skipping_until = time.monotonic() + _STALL_SECONDS
            raise

    def _read_blocks(self, stored: Stored, start: int) -> Iterator[bytes]:
        if is_in_redis(stored):
            yield from self._chunks.read(name_in_redis(stored), start)
            return
        try:
            # Calls to the server have limits of their own, which leave out an outage of the pool.
            if served := self._on_server(stored.url, self._time_limit):
                yield from self._server.read(served.name, start)
            else:
                yield from each_within(self._time_limit, urls.read_at(stored.url, start))
        except PoolUnreachable:
            raise
        except Exception as error:  # noqa: BLE001 - each fsspec backend has errors of its own
            fix = (
                f"It stayed there because {stored.node_local_reason}. Copy it from that node."
                if stored.node_local_reason
                else "Check that it exists, and that this machine can reach the file store."
            )
            raise FileUnavailable(
                f"Cannot read {describe_location(stored)} ({describe_error(error)}). {fix}"
            ) from None


def is_in_redis(stored: Stored) -> bool:
    return stored.url.startswith(IN_REDIS)


def name_in_redis(stored: Stored) -> str:
    return stored.url.removeprefix(IN_REDIS)


def describe_location(stored: Stored) -> str:
    """Describe where a file is, for a message: as a path on a node, or as a redacted URL."""
    return f"{stored.url} on {stored.node}" if stored.node else redact(stored.url)


def describe_error(error: Exception) -> str:
    """Return an error's message as one short phrase, with any passwords hidden."""
    message = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    message = re.sub(r"(://[^:@/\s]*:)[^@\s]*@", r"\1***@", message)  # scheme://user:PASSWORD@
    message = redact(message) or type(error).__name__
    return one_line(message, 300).rstrip(".")


def _by_place(files: Sequence[Stored]) -> tuple[list[Stored], list[Stored]]:
    """Return the files that are in Redis, and the others."""
    return list(filter(is_in_redis, files)), list(itertools.filterfalse(is_in_redis, files))


def _checked(stored: Stored, blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Pass on a whole file's blocks, and then check them against its digest."""
    hasher = hashlib.sha256()
    for block in blocks:
        hasher.update(block)
        yield block
    if hasher.hexdigest() != stored.digest:
        raise FileUnavailable(f"{describe_location(stored)} has changed since the job stored it.")


def _write_whole(target: Target, blocks: Iterable[bytes]) -> None:
    partial = target.path.with_name(f".jobyard-{os.urandom(6).hex()}")
    try:
        with open(partial, "xb") as file:
            file.writelines(blocks)
        if target.executable:
            partial.chmod(partial.stat().st_mode | stat.S_IXUSR)
        partial.replace(target.path)
    finally:
        partial.unlink(missing_ok=True)


def _may_be_elsewhere(stored: Stored, served: ServedPath | None) -> bool:
    """Return whether a path was written by another host than the one that has not found it."""
    return stored.node not in (None, served.listing.host if served else socket.gethostname())
