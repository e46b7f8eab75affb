"""The fault that only an attempt's token guards against, staged so that every run contains it.

A worker is frozen past its lease. Another claims its job, and is still running it when the first
is thawed and reports. Random faults rarely meet that moment in a short run.
"""

import signal

from tasks_pkg import Cause
from tests.chaos.jobs import work_until_told
from tests.support.cluster import LONG_LEASE, SHORT_LEASE, is_alive
from tests.support.inside import Gate, echo, until

SHARED_QUEUE, PRIVATE_QUEUE = "takeover", "first-worker-only"


def check_late_report_is_refused(cluster, ledger):
    """Stage the fault on queues of its own, and leave the job for the run's audit."""
    gate = Gate(cluster.folder / "takeover")
    first = cluster.worker(f"{SHARED_QUEUE},{PRIVATE_QUEUE}", JOBYARD_LEASE=SHORT_LEASE)
    job = cluster.pool.options(queue=SHARED_QUEUE).submit(work_until_told, ledger, gate)
    first_process = gate.reached()

    first.send_signal(signal.SIGSTOP)
    gate.mark("end1")
    until(lambda: not is_alive(first_process), what="the first attempt's process to end")
    cluster.worker(SHARED_QUEUE, wait=False, JOBYARD_LEASE=LONG_LEASE)
    gate.reached(times=2)

    first.send_signal(signal.SIGCONT)
    # It has one slot, so it has reported the old attempt by the time it has run another job.
    next_job = cluster.pool.options(queue=PRIVATE_QUEUE).submit(echo)
    next_job.result(60)
    next_job.delete()
    causes = [attempt.cause for attempt in job.attempts]
    assert causes == [Cause.LOST, None], f"a late report ended the next attempt: {causes}"
    assert job.files() == [], "a late report stored its files"

    gate.mark("end2")
    assert job.result(60) == 2
