"""The chaos run's jobs. They keep their own ledger, so the records are not the only witness."""

import os
import signal
import subprocess
import sys
import time

from tasks_pkg import current_job
from tests.support.inside import until


def work(ledger, seconds, style):
    job = current_job()
    _note(ledger, "start")
    if style == "deaf":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    elif style == "quits":
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    elif style == "parent":
        subprocess.Popen(["sleep", "600"], start_new_session=True)
    job.log(attempt=job.attempt)
    # A later attempt lasts, so that an earlier one has time to try to speak for it.
    time.sleep(seconds if job.attempt == 1 or style == "fails" else max(seconds, 1))
    if style == "fails":
        _note(ledger, "fail")
        raise ValueError
    return _finish(ledger)


def work_until_told(ledger, gate):
    """Run until the gate has the mark for this attempt: `end1`, `end2` and so on."""
    job = current_job()
    _note(ledger, "start")
    job.log(attempt=job.attempt)
    gate.mark("started")
    until(lambda: gate.marks(f"end{job.attempt}"), timeout=120)
    return _finish(ledger)


def identity_of(pid):
    """Name a process by its id and its start, since a long run uses every id again."""
    with open(f"/proc/{pid}/stat") as file:
        return f"{pid}@{file.read().rpartition(')')[2].split()[19]}"


def _finish(ledger):
    attempt = current_job().attempt
    with open("signature", "w") as file:
        file.write(str(attempt))
    _note(ledger, "end")
    return attempt


def _note(ledger, event):
    job = current_job()
    with open(ledger, "a") as file:
        file.write(f"{job.id} {job.attempt} {event} {identity_of(os.getpid())}\n")
