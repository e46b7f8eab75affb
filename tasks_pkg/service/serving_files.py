"""Announces a file server to its pool, and runs its background threads."""

import contextlib
import threading
import time

from tasks_pkg.files.served.folder import ServedFolder
from tasks_pkg.files.served.listing import ServerListing
from tasks_pkg.model.errors import InvalidInput, JobyardError
from tasks_pkg.model.places.systems import require_linux
from tasks_pkg.service.connection import Connection

_SECONDS_AFTER_OUTAGE = 0.5
_SECONDS_BETWEEN_CLEANUPS = 3600


def announce_files(connection: Connection, port: int) -> ServerListing:
    """Make this machine's folder the pool's file store, which is to be served on this port."""
    require_linux("A file server", "Run it on one of the pool's machines.")
    settings = connection.settings
    if settings.is_embedded:
        raise InvalidInput("The pool on this machine serves its files already.")
    directory = connection.store.file_directory
    return directory.announce(settings.served_folders, settings.redis_total_limit, port=port)


def start_file_threads(
    connection: Connection, listing: ServerListing, folder: ServedFolder
) -> None:
    """Start the threads that serve those who reach only Redis, and that drop abandoned uploads."""
    directory = connection.store.without_retries().file_directory

    def answer() -> None:
        while True:
            with contextlib.suppress(JobyardError):
                directory.answer_through_redis(listing, folder.find)
            time.sleep(_SECONDS_AFTER_OUTAGE)

    def clean_up() -> None:
        while True:
            folder.drop_abandoned_uploads()
            time.sleep(_SECONDS_BETWEEN_CLEANUPS)

    for work in (answer, clean_up):
        threading.Thread(target=work, name=work.__name__, daemon=True).start()


def own_listing(connection: Connection) -> ServerListing | None:
    """Return what the embedded pool's daemon has announced."""
    return connection.store.file_directory.listing()
