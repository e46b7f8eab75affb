"""Tells the node's faults from the job's, and decides whether the job goes back to its queue."""

import math
import shutil
import socket
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.model.states import Cause
from tasks_pkg.model.values.text import one_line
from tasks_pkg.runtime.wire.protocol import Report
from tasks_pkg.scheduling import avoidance
from workers.attempt.attempt import Attempt
from workers.attempt.failure import lacks
from workers.health import probes
from workers.health.health import Part
from workers.workspace.disk_space import DiskShortage, bytes_written

_NO_ROOM = "it lacks disk space for the job's code and files"
_USEFUL_GAIN = 0.1
"""A job that met a full disk gets another try if the room for it has grown by this share."""


class Blame(NamedTuple):
    """Says how far a failure is the node's."""

    lack: str | None = None
    """What the node lacks for this job, although it is well."""
    goes_back_as: Cause | None = None
    """The attempt's cause, if the job goes back to its queue at no cost."""
    reason: str = ""


def assign(
    attempt: Attempt,
    report: Report,
    log_tail: str = "",
    folder: Path | None = None,
    *,
    may_lack: bool = True,
) -> Blame:
    """Examine the node after an attempt has failed in `folder`.

    `may_lack` is False if what the job has missed would be missing on any node.
    """
    if attempt.attached:  # A job that its user is watching must not go on somewhere else.
        return Blame()
    problems = attempt.health.examine()
    lack = lacks.lack_in(report, log_tail, str(folder))
    if folder and (Part.DISK in problems or (lack == lacks.NO_DISK_SPACE and not problems)):
        return _for_full_disk(attempt, problems.get(Part.DISK), folder)
    if problems:
        return _for_problem(attempt, next(iter(problems.values())))
    if not may_lack:
        return Blame()
    if not lack and report.cause == Cause.NOT_STARTED:
        # Without the names of this node and folder, the same lack reads the same on every node.
        lack = report.detail.replace(str(folder), ".").replace(f" on {socket.gethostname()}", "")
    return _for_lack(attempt, one_line(lack.rstrip("."), 300)) if lack else Blame()


def assign_shortage(attempt: Attempt, shortage: DiskShortage) -> Blame:
    """Examine the node after an attempt has found no room for the job's code and files."""
    if attempt.attached:
        return Blame()
    if problems := attempt.health.examine():
        return _for_problem(attempt, next(iter(problems.values())))
    if shortage is DiskShortage.OTHER_JOBS:
        return _for_problem(attempt, "its other jobs hold the room on its disk")
    if shortage is DiskShortage.NEARLY_FULL:
        return _for_problem(attempt, _NO_ROOM)._replace(lack=_NO_ROOM)
    return _for_lack(attempt, _NO_ROOM)


def _for_full_disk(attempt: Attempt, problem: str | None, folder: Path) -> Blame:
    """Find out who filled the disk, and delete the worker's caches.

    `problem` is what the disk's probe has found. It may be None, since a job can clean up.
    """
    began_ns = attempt.clock.began_ns
    used, free = _used_and_free(folder)
    own_code = attempt.disk.delete_caches(needed_since_ns=began_ns)
    written = bytes_written(folder, began_ns) + (0 if attempt.stop_token.has_run else own_code)
    room = written if problem else written + free  # Under a quota, the free space says nothing.
    if attempt.disk.freed_since(began_ns) > max(probes.DISK_PROBE_BYTES, _USEFUL_GAIN * room):
        return _for_problem(attempt, "the code of other jobs took up room on its disk")
    if not problem or 2 * written > used:
        return _for_lack(attempt, lacks.NO_DISK_SPACE)
    if written >= probes.DISK_PROBE_BYTES and attempt.stop_token.has_run:
        # The node may be well once these files have gone, and fill up again under this job.
        return _for_problem(attempt, problem)._replace(lack=lacks.NO_DISK_SPACE)
    return _for_problem(attempt, problem)


def _for_problem(attempt: Attempt, problem: str) -> Blame:
    """Send the job back to wait for any well worker, even for this one to recover."""
    has_run = attempt.stop_token.has_run
    if not avoidance.may_go_back(attempt.record.state.attempts[:-1], node_became_unwell=has_run):
        return Blame()
    return Blame(None, Cause.LOST if has_run else Cause.NOT_STARTED, problem)


def _for_lack(attempt: Attempt, lack: str) -> Blame:
    """Send the job back only if another worker may have what this one lacks."""
    state, store = attempt.record.state, attempt.store
    able = avoidance.able_workers(avoidance.Requirements.of(state), store.workers.read().workers)
    others = [worker for worker in able if worker.id != state.attempts[-1].worker_id]
    of_batches = store.avoidance.of_batches([state.batch] if state.batch else [])
    known = avoidance.Lacks(state.avoids, of_batches.get(state.batch or "", {}))
    may_go_back = avoidance.may_go_back(state.attempts[:-1], node_became_unwell=False)
    if may_go_back and avoidance.is_worth_another_try(lack, known, others):
        return Blame(lack, Cause.NOT_STARTED, lack)
    return Blame(lack)


def _used_and_free(folder: Path) -> tuple[float, float]:
    try:
        return shutil.disk_usage(folder)[1:]
    except OSError:
        return math.inf, 0
