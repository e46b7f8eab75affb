"""Tells the node's faults from the job's, and decides whether the job goes back to its queue."""

import contextlib
import os
import shutil
import socket
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.model.states import Cause
from tasks_pkg.model.values.text import one_line
from tasks_pkg.runtime.protocol import Report
from tasks_pkg.scheduling import avoidance
from workers.attempt import lacks
from workers.attempt.attempt import Attempt
from workers.health import probes
from workers.health.health import Part


class Blame(NamedTuple):
    """Says how far a failure is the node's."""

    lack: str | None = None
    """What the node lacks for this job, although it is well."""
    goes_back_as: Cause | None = None
    """The attempt's cause, if the job goes back to its queue at no cost."""
    reason: str = ""


def assign(
    attempt: Attempt, report: Report, log_tail: str = "", folder: Path | None = None
) -> Blame:
    """Examine the node after an attempt has failed in `folder`."""
    if attempt.attached:  # A job that its user is watching must not go on somewhere else.
        return Blame()
    problems = attempt.health.examine()
    if Part.DISK in problems and folder:
        written = _bytes_written(folder, attempt.clock.began_ns)
        if _is_most_of_disk(written, folder):
            return _for_lack(attempt, lacks.NO_DISK_SPACE)
        if written >= probes.DISK_PROBE_BYTES and attempt.stop_token.has_run:
            # The node may be well once these files have gone, and fill up again under this job.
            return _for_problem(attempt, problems[Part.DISK])._replace(lack=lacks.NO_DISK_SPACE)
    if problems:
        return _for_problem(attempt, next(iter(problems.values())))
    lack = lacks.lack_in(report, log_tail, str(folder))
    if not lack and report.cause == Cause.NOT_STARTED:
        # Without the names of this node and folder, the same lack reads the same on every node.
        lack = report.detail.replace(str(folder), ".").replace(f" on {socket.gethostname()}", "")
    return _for_lack(attempt, one_line(lack.rstrip("."), 300)) if lack else Blame()


def _for_problem(attempt: Attempt, problem: str) -> Blame:
    """Send the job back to wait for any well worker, even for this one to recover."""
    has_run = attempt.stop_token.has_run
    if not avoidance.may_go_back(attempt.record.state.attempts[:-1], has_sickened_node=has_run):
        return Blame()
    return Blame(None, Cause.LOST if has_run else Cause.NOT_STARTED, problem)


def _for_lack(attempt: Attempt, lack: str) -> Blame:
    """Send the job back only if another worker may have what this one lacks."""
    state, store = attempt.record.state, attempt.store
    able = avoidance.able_workers(avoidance.Requirements.of(state), store.workers.read().workers)
    others = [worker for worker in able if worker.id != state.attempts[-1].worker_id]
    of_batches = store.avoidance.of_batches([state.batch] if state.batch else [])
    known = avoidance.Lacks(state.avoids, of_batches.get(state.batch or "", {}))
    may_go_back = avoidance.may_go_back(state.attempts[:-1], has_sickened_node=False)
    if may_go_back and avoidance.is_worth_another_try(lack, known, others):
        return Blame(lack, Cause.NOT_STARTED, lack)
    return Blame(lack)


def _bytes_written(folder: Path, since_ns: int) -> int:
    written = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                status = os.lstat(f"{parent}/{name}")
                if status.st_ctime_ns >= since_ns:
                    written += 512 * status.st_blocks
    return written


def _is_most_of_disk(size: int, folder: Path) -> bool:
    try:
        return 2 * size > shutil.disk_usage(folder).used
    except OSError:
        return False
