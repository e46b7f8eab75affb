"""Finds how a project's code differs from its commit."""

import threading
from pathlib import Path

from cachetools import LRUCache, cached

from tasks_pkg.project.git import uncommitted_paths
from tasks_pkg.project.snapshot import Snapshot

_MOST_PATHS = 100
_UNTRACKED = "??"


def changes_in_place(root: Path) -> tuple[str, ...]:
    """Return the tracked paths that differ. A job's own outputs would be among the untracked."""
    changed = [path for path, status in uncommitted_paths(root).items() if status != _UNTRACKED]
    return tuple(changed[:_MOST_PATHS])


@cached(
    LRUCache(8),
    key=lambda snapshot, commit: (snapshot.root, snapshot.digest, commit),
    lock=threading.Lock(),
)
def changes_in(snapshot: Snapshot, commit: str) -> tuple[str, ...]:
    """Return the paths that a snapshot has changed, added or deleted since the present commit."""
    changed = [
        path
        for path, status in uncommitted_paths(snapshot.root).items()
        if "D" in status or path in snapshot.entries or path.rstrip("/") in snapshot.folders
    ]
    return tuple(changed[:_MOST_PATHS])
