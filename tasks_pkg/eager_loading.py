"""Loads at a worker's start what would otherwise be read from disk at its first use.

A worker runs for weeks, and its virtualenv may be deleted or replaced meanwhile. It must still be
able to record the jobs that it is running. Clients load lazily instead, to start quickly.
"""

import contextlib
import importlib

from fsspec import get_filesystem_class
from fsspec.utils import get_protocol

from tasks_pkg.settings import Settings
from tasks_pkg.store.scripting.bundle import read_all_lua

_IMPORTED_AT_FIRST_USE = (
    "cloudpickle",
    "difflib",
    "encodings.idna",
    "importlib.metadata",
    "tasks_pkg.cache.hashing",
    "tasks_pkg.cache.replay",
    "tasks_pkg.model.values.pickling",
    "tasks_pkg.model.values.yaml_text",
)


def load_for_worker(settings: Settings) -> None:
    """Load what a worker needs to take an attempt to its end."""
    read_all_lua()
    for name in _IMPORTED_AT_FIRST_USE:
        importlib.import_module(name)
    # fsspec imports each filesystem when it is first named. The node's own is the fallback.
    for protocol in ("file", get_protocol(settings.files or "/")):
        with contextlib.suppress(ImportError, ValueError):  # The probe of the store reports this.
            get_filesystem_class(protocol)
