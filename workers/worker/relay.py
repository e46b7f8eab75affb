"""Lets a worker's jobs use a pool that has a password, without telling them the password."""

import logging
from pathlib import Path

from tasks_pkg.store import Store
from tasks_pkg.store.relay import PoolRelay

logger = logging.getLogger("jobyard.worker")


def open_relay(store: Store, folder: Path) -> PoolRelay | None:
    """Return a relay, or None if the pool has no password or the folder cannot hold a socket."""
    if not store.client.address.has_password:
        return None
    try:
        return PoolRelay(store, folder)
    except OSError as error:
        logger.warning(
            "Jobs cannot use the pool, because %s cannot hold a socket (%s). "
            "Set JOBYARD_HOME to a folder on a local disk.",
            folder,
            error.strerror,
        )
        return None
