"""Moves files, results and large blobs out of Redis's memory, while the pool goes on working.

Redis keeps a reference in the place of each, so no job's record has to change.
"""

import tempfile
from functools import partial

from tasks_pkg.files.hashing_reader import HashingReader
from tasks_pkg.files.parallel import in_parallel
from tasks_pkg.files.progress import Meter, OnProgress
from tasks_pkg.files.served.listing import ServerListing
from tasks_pkg.files.store import describe_error
from tasks_pkg.files.uploads import put_in
from tasks_pkg.model.errors import FileUnavailable, PoolUnreachable, WrongState
from tasks_pkg.model.values.units import MB
from tasks_pkg.service.connection import Connection
from tasks_pkg.store.blobs.blobs import LARGE, Blobs, name_on_server
from tasks_pkg.store.blobs.chunks import Chunks

_LARGEST_IN_MEMORY = 8 * MB


def move_files(connection: Connection, on_progress: OnProgress | None = None) -> tuple[int, int]:
    """Move all that can go to the pool's file server, or else to JOBYARD_FILES.

    Return how many files have moved, and their size.
    """
    store = connection.store
    listing = store.file_directory.listing()
    if not (destination := listing or connection.settings.files):
        raise WrongState(
            "This pool has no file server. Set JOBYARD_FILES to a place that all machines reach."
        )
    if store.file_directory.has_older_workers(without_file_store=False):
        raise WrongState("A worker is too old to read moved files. `jobyard doctor` names it.")
    steps = [(store.file_chunks, store.file_chunks.sizes_in_redis(store.file_chunks.names()))]
    if listing:
        steps.append((store.blobs, _large_blobs(store.blobs)))
    meter = Meter(sum(sum(sizes.values()) for _, sizes in steps), on_progress)
    moved = []
    for chunks, sizes in steps:
        move = partial(_move, connection, chunks, destination, meter)
        moved += [size for size in in_parallel(move, list(sizes)) if size is not None]
    return len(moved), sum(moved)


def _large_blobs(blobs: Blobs) -> dict[str, int]:
    sizes = blobs.sizes_in_redis(
        list(blobs.last_used("blobs").keys() - blobs.last_used("snapshots"))
    )
    return {name: size for name, size in sizes.items() if size >= LARGE}


def _move(
    connection: Connection,
    chunks: Chunks,
    destination: ServerListing | str,
    meter: Meter,
    name: str,
) -> int | None:
    """Move one file or blob, and return its size, or None if it has been deleted meanwhile."""
    # It must not go to its attempt's folder, where `prune` would take it for an abandoned upload.
    new_name = name_on_server("blobs" if isinstance(chunks, Blobs) else "moved", name)
    with tempfile.SpooledTemporaryFile(_LARGEST_IN_MEMORY) as copy:
        try:
            for block in chunks.read(name):
                copy.write(block)
        except FileUnavailable:
            return None
        size = copy.tell()
        copy.seek(0)
        reader = HashingReader(copy, size, meter.advance)
        try:
            file = put_in(destination, connection.store.file_server, new_name, reader)
        except PoolUnreachable:
            raise
        except Exception as error:  # noqa: BLE001 - each fsspec backend has errors of its own
            raise FileUnavailable(
                f"The file store has failed ({describe_error(error)}). The rest stays in Redis."
            ) from None
    chunks.forward(name, file, is_move=True)
    return size
