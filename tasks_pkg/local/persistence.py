"""Asks the embedded pool's server about its append-only file."""

from typing import NamedTuple

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.values.units import show_size
from tasks_pkg.store import Store


class Loading(NamedTuple):
    """How far the server has come with reading its data."""

    percent: float
    total_bytes: int

    def __str__(self) -> str:
        return f"{self.percent:.0f}% of {show_size(self.total_bytes)}"


def read_loading(store: Store) -> Loading | None:
    """Return the server's progress, or None if it is not loading or does not answer."""
    try:
        info = store.client.call(lambda redis: redis.info("persistence"))
    except JobyardError:
        return None
    if not info.get("loading"):
        return None
    return Loading(info["loading_loaded_perc"], info["loading_total_bytes"])
