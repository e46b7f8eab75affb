"""Deletes the files that scripts have discarded, since scripts cannot reach a file store.

Whoever empties the trash tries each reference once. One that it cannot delete, such as a file on
another node's disk, becomes a *leftover*. Only workers and `prune` try those, so that the files of
a node that is gone for good slow nobody down.
"""

from collections.abc import Callable
from typing import NamedTuple

from tasks_pkg.files.parallel import in_parallel
from tasks_pkg.files.store import is_in_redis, name_in_redis
from tasks_pkg.model.codec import decode
from tasks_pkg.model.record import Stored
from tasks_pkg.store import keys
from tasks_pkg.store.blobs.chunks import DeleteChunks
from tasks_pkg.store.connection.client import PAGE, Command, RedisClient

Delete = Callable[[Stored], bool]
"""Deletes a file that is not in Redis, and returns whether it is gone. Any thread may call it."""


class SweptPage(NamedTuple):
    cursor: int
    """Where the next page starts. It is 0 after the last."""
    deleted: int


class Trash:
    """The pool's discarded files. Any number of processes may delete them at once."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client
        self._has_new_trash = False
        """Whether a sweep has deleted forwarded files, whose content is now in the trash."""

    def empty(self, delete: Delete) -> None:
        """Delete what has been discarded and that nobody has tried yet."""
        self._sweep(keys.trash(), delete)
        if self._has_new_trash:
            self._has_new_trash = False
            self._sweep(keys.trash(), delete)

    def retry_all(self, delete: Delete) -> None:
        """Try all the leftovers again."""
        self._sweep(keys.trash_leftovers(), delete)

    def retry_some(self, delete: Delete, cursor: int) -> int:
        """Try the leftovers from a cursor, until a page yields nothing. Return the next cursor."""
        while True:
            cursor, deleted = self._sweep_page(keys.trash_leftovers(), delete, cursor)
            if not (cursor and deleted):
                return cursor

    def _sweep(self, key: str, delete: Delete) -> None:
        cursor = 0
        while cursor := self._sweep_page(key, delete, cursor).cursor:
            pass

    def _sweep_page(self, key: str, delete: Delete, cursor: int) -> SweptPage:
        cursor, references = self._client.call(lambda redis: redis.sscan(key, cursor, count=PAGE))
        files = {reference: decode(reference, Stored) for reference in references}
        gone = [reference for reference, file in files.items() if is_in_redis(file)]
        commands: list[Command] = []
        if gone:
            names = [keys.file(name_in_redis(files[text])) for text in gone]
            self._has_new_trash |= bool(self._client.run(DeleteChunks(names)))
        elsewhere = {text: file for text, file in files.items() if not is_in_redis(file)}
        outcomes = in_parallel(delete, list(elsewhere.values()))
        for reference, is_gone in zip(elsewhere, outcomes, strict=True):
            if is_gone:
                gone.append(reference)
            elif key == keys.trash():  # Unlike SADD, this works on a server that is full.
                commands.append(("SMOVE", key, keys.trash_leftovers(), reference))
        if gone:
            commands += [("SREM", keys.trash(), *gone), ("SREM", keys.trash_leftovers(), *gone)]
        self._client.pipeline(commands)
        return SweptPage(cursor, len(gone))
