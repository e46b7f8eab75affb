"""Gives restored files their times, so that a job which looks for its newest one finds it."""

import contextlib
import os
import stat
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from tasks_pkg.store.outputs.layout import Dates, SavedWorkspace, mtime_of

_MARKER = "now"
_GAP_NS = 10_000
"""Times that are this far apart also differ as floats, which is how most programs read them."""
_MOST_ORDERED = 300
_SECONDS_FOR_ORDERING = 1.0


class Attributes(NamedTuple):
    """Says which modification time and permissions a path is to have. A link has no permissions."""

    mtime_ns: int
    path: str
    mode: int | None


def filesystem_now(folder: Path) -> int:
    """Return the time by a folder's filesystem, which may be a server's and is often coarse."""
    marker = folder / _MARKER
    marker.touch()
    return marker.stat().st_mtime_ns


def fit_to_clock(saved: SavedWorkspace, now_ns: int) -> SavedWorkspace:
    """Move the times that are in this node's future to just before now, in the same order.

    Otherwise what the job writes next would look older than what another node wrote before.
    """
    dates = structs.astuple(saved.dates) if saved.dates else ()
    times = filter(None, [*map(mtime_of, saved.entries.values()), *dates])
    moved = _moved_times(times, now_ns)
    entries = {
        name: structs.replace(entry, mtime_ns=moved[mtime])
        for name, entry in saved.entries.items()
        if (mtime := mtime_of(entry)) and mtime in moved
    }
    fitted = Dates(*(moved.get(date, date) for date in dates)) if dates else None
    return SavedWorkspace({**saved.entries, **entries}, fitted)


def _moved_times(times: Iterable[int], latest_ns: int) -> Mapping[int, int]:
    moved = {}
    for time_ns in sorted(set(times), reverse=True):
        if time_ns <= latest_ns:
            break
        moved[time_ns] = latest_ns
        latest_ns -= _GAP_NS
    return moved


def apply_in_order(paths: Iterable[Attributes], after_ns: int) -> None:
    """Set the attributes of these paths from the oldest on, so that their ctimes have that order.

    A ctime cannot be set, and its clock ticks only every few milliseconds. So the first path gets a
    tick later than `after_ns`, and as many of the newest as there is time for get one each.
    """
    ordered = sorted(paths)
    longest_wait = 0.0
    for index, attributes in enumerate(ordered):
        left = len(ordered) - index
        is_among_newest = left <= _MOST_ORDERED and left * longest_wait <= _SECONDS_FOR_ORDERING
        began = time.monotonic()
        # Some filesystems refuse modes or times, which is no reason not to run the job.
        with contextlib.suppress(OSError):
            ctime_ns = _apply(attributes)
            while (index == 0 or is_among_newest) and ctime_ns < after_ns + _GAP_NS:
                longest_wait = max(longest_wait, time.monotonic() - began)
                if longest_wait > _SECONDS_FOR_ORDERING:
                    break
                time.sleep(0.0002)
                ctime_ns = _apply(attributes)
            after_ns = ctime_ns


def _apply(attributes: Attributes) -> int:
    """Set a path's attributes, and return its new ctime."""
    mtime_ns, path, mode = attributes
    status = os.lstat(path)
    # The access time stays, because it tells whether the job has listed a shipped folder.
    os.utime(path, ns=(status.st_atime_ns, mtime_ns), follow_symlinks=False)
    if mode not in (None, stat.S_IMODE(status.st_mode)) and not stat.S_ISLNK(status.st_mode):
        os.chmod(path, mode)
    return os.lstat(path).st_ctime_ns
