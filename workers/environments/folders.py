"""Keeps what is built on a node in folders that all its workers share.

Each is built once, at its final path and under a lock, and a marker is written last. The kernel
frees a lock when its holder dies, so the next job then finds no marker, and starts afresh.
"""

import contextlib
import fcntl
import itertools
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct

from tasks_pkg.model.codec import decode, encode
from tasks_pkg.model.values.units import STAT_BLOCK_BYTES
from tasks_pkg.settings import Settings
from workers.environments.builder import Builder, BuildFailed
from workers.workspace.removal import discard, remove

PERMANENT = "python-"
"""A folder whose name starts like this is never evicted, since others are built on it."""

_FAILURE_KEPT_SECONDS = 600


class _Failure(Struct, frozen=True):
    """Records a failed build, for the jobs that were waiting for it."""

    time: float
    message: str


class _Place:
    """One folder, with its marker and its locks."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.content = folder / "content"
        self.marker = folder / "ready"
        """It holds a fingerprint of the content. Its time is that of the last use."""
        self.failure = folder / "failed"
        self.build_lock = folder / "building"
        self._use_lock = folder.with_name(f"{folder.name}.lock")

    def last_used(self) -> float:
        for path in (self.marker, self.folder):
            with contextlib.suppress(OSError):
                return path.stat().st_mtime
        return 0

    def in_use(self, pause: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
        return _holding(self._use_lock, fcntl.LOCK_SH, pause)

    def remove_if_idle(self) -> bool:
        if (descriptor := _try_lock(self._use_lock, fcntl.LOCK_EX)) is None:
            return False
        try:
            remove(self.marker)
            remove(self.folder)
            remove(self._use_lock)
        finally:
            os.close(descriptor)
        return True


class BuiltFolders:
    """Lends out built folders, and evicts those that are idle. Any thread may use it."""

    def __init__(self, settings: Settings) -> None:
        self._limit = settings.environments_limit
        self._built = settings.environments_folder / "built"
        self._cache = _Place(settings.environments_folder / "cache")
        self.cache = self._cache.folder
        """The folder for the tools' downloads, which is emptied only while nothing is built."""
        self._has_grown = True

    @contextlib.contextmanager
    def use(
        self,
        name: str,
        builder: Builder,
        build: Callable[[Path], None],
        fingerprint: Callable[[Path], str] = lambda _: "",
    ) -> Iterator[Path]:
        """Yield a folder that `build` has filled, now or earlier. It stays until the context ends.

        One whose `fingerprint` has changed since, as by a job's own `pip install`, is not used.
        """
        for generation in itertools.count():
            place = _Place(self._built / f"{name}-{generation}")
            if not _has_changed(place, fingerprint) or place.remove_if_idle():
                break
        with place.in_use(builder.pause):
            if not place.marker.exists():
                builder.begin()
                self._build_once(place, builder, build, fingerprint)
            os.utime(place.marker)
            yield place.content

    def find(self, name: str) -> Path | None:
        """Return a folder that has no fingerprint, if it has been built."""
        place = _Place(self._built / f"{name}-0")
        return place.content if place.marker.exists() else None

    def trim(self) -> None:
        """Keep within the limit. The folder that was used last stays, as its job may come back."""
        if self._has_grown:
            self._has_grown = False
            if not self._evict(self._limit, spared=1):
                self._has_grown = True

    def empty(self) -> None:
        """Remove all that is idle."""
        self._evict(0, spared=0)

    def _build_once(
        self,
        place: _Place,
        builder: Builder,
        build: Callable[[Path], None],
        fingerprint: Callable[[Path], str],
    ) -> None:
        pauses = itertools.count()

        def wait_for_other() -> None:
            if next(pauses) == 0:
                other = place.build_lock.read_text() or "another job"
                builder.note(f"It waits for {other}, whose log shows the building.")
            builder.pause()

        with _holding(place.build_lock, fcntl.LOCK_EX, wait_for_other):
            if place.marker.exists():
                return
            _raise_if_failed_meanwhile(place, builder)
            place.build_lock.write_text(f"job {builder.job}")
            remove(place.content)
            try:
                with self._cache.in_use(builder.pause):
                    build(place.content)
            except BaseException as error:
                discard([place.content])
                if isinstance(error, BuildFailed):
                    place.failure.write_bytes(encode(_Failure(builder.now(), str(error))))
                raise
            finally:
                self._has_grown = True
            unfinished = place.marker.with_suffix(".partial")
            unfinished.write_text(fingerprint(place.content))
            unfinished.replace(place.marker)

    def _evict(self, limit: int, *, spared: int) -> bool:
        """Remove idle folders, the least recently used first. Return whether the rest fits."""
        folders = [path for path in self._built.glob("*") if path.is_dir()]
        places = sorted(map(_Place, folders), key=_Place.last_used, reverse=True)
        counted: set[int] = set()
        size = 0
        for rank, place in enumerate(places):
            files = _files_in(place.folder, counted)
            is_old = place.last_used() < time.time() - _FAILURE_KEPT_SECONDS
            is_abandoned = is_old and not place.marker.exists()
            is_surplus = size + sum(files.values()) > limit and rank >= spared and bool(files)
            may_go = (is_surplus or is_abandoned) and not place.folder.name.startswith(PERMANENT)
            if not (may_go and place.remove_if_idle()):
                counted.update(files)
                size += sum(files.values())
        downloads = sum(_files_in(self.cache, counted).values())
        if downloads and size + downloads > limit and self._cache.remove_if_idle():
            downloads = 0
        return size + downloads <= limit


def _has_changed(place: _Place, fingerprint: Callable[[Path], str]) -> bool:
    try:
        return place.marker.read_text() != fingerprint(place.content)
    except FileNotFoundError:
        return False


def _raise_if_failed_meanwhile(place: _Place, builder: Builder) -> None:
    """Share a failure with the jobs that waited for it. A later job may find the cause gone."""
    with contextlib.suppress(OSError, ValueError):
        failure = decode(place.failure.read_bytes(), _Failure)
        if max(builder.queued_at, builder.now() - _FAILURE_KEPT_SECONDS) < failure.time:
            raise BuildFailed(failure.message)


def _files_in(folder: Path, counted: set[int]) -> dict[int, int]:
    """Return the space that each file takes, by its inode. A file with many links counts once."""
    files = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                status = os.lstat(f"{parent}/{name}")
                if status.st_ino not in counted:
                    files[status.st_ino] = status.st_blocks * STAT_BLOCK_BYTES
    return files


@contextlib.contextmanager
def _holding(path: Path, operation: int, pause: Callable[[], None]) -> Iterator[None]:
    while (descriptor := _try_lock(path, operation)) is None:
        pause()
    try:
        yield
    finally:
        os.close(descriptor)


def _try_lock(path: Path, operation: int) -> int | None:
    """Return a locked descriptor, or None if the file is locked, or has just been removed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    with contextlib.suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(descriptor, operation | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            return descriptor
    os.close(descriptor)
    return None
