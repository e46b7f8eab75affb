"""The monitor's checks. Each is an entry of beat's schedule, and is safe to run twice."""

import logging
from collections.abc import Callable

from scheduler.preempting import preempt
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store

logger = logging.getLogger("jobyard.monitor")

_JOBS_TOLD_TO_FLOWER = 1000
_BACKEND_WARNINGS = {
    "stopped": "Job %s is stopping: its status in Celery was set to STOPPING.",
    "status_changed": "Job %s is stopping: someone gave it a final status in Celery.",
    "forgotten": "Job %s is PENDING in Celery, or has no entry. It is reset if that lasts.",
    "reset": "Job %s was reset: it stayed PENDING in Celery, or without an entry.",
}


def obey_backend(store: Store, settings: Settings) -> None:
    """Stop or reset the running jobs whose status a Celery client has changed."""
    if settings.outside_signals:
        for job, action in store.maintenance.obey_backend().items():
            logger.warning(_BACKEND_WARNINGS[action], job)


def reap_leases(store: Store, settings: Settings) -> None:
    """Recover the jobs of dead workers, and take those workers off the list."""
    for job, status in store.maintenance.reap_leases().items():
        logger.warning("Job %s lost its worker, and is now %s.", job, status)
    for worker in store.maintenance.drop_silent_workers():
        logger.warning("The worker %s has gone silent.", worker.name)


def enforce_deadlines(store: Store, settings: Settings) -> None:
    """End the attempts that a live worker has failed to end, a lease after a stop or a timeout."""
    for job, status in store.maintenance.enforce_deadlines().items():
        logger.warning("Job %s outlived its grace, and is now %s.", job, status)


def reclaim_shards(store: Store, settings: Settings) -> None:
    """Take shards back from clients that have gone silent, and from holders that are too slow."""
    reclaimed = store.maintenance.reclaim_shards()
    for _ in range(reclaimed.silent_clients):
        logger.warning("A client went silent, and its shards were taken back.")
    for set_id in reclaimed.timed_out:
        logger.warning("A shard of %s was taken back from a straggler.", set_id)


def release_held(store: Store, settings: Settings) -> None:
    """Release held jobs that should have been released already, by whoever lifted the hold."""
    store.maintenance.release_held()


def continue_backlog(store: Store, settings: Settings) -> None:
    """Go on with what large changes have left to do, such as releasing very many dependents."""
    store.backlog.work_for(settings.monitor_period / 2)


def resend_tickets(store: Store, settings: Settings) -> None:
    """Send a new ticket for each one that left the broker and was never claimed."""
    # Resending too soon costs only a stale ticket, so this need not wait a whole lease.
    for job in store.maintenance.resend_tickets(claim_within=settings.lease / 4):
        logger.warning("Job %s lost its ticket, and has a new one.", job)


def recount_shares(store: Store, settings: Settings) -> None:
    """Count the attempts that an older Jobyard has opened or ended, and forget idle owners."""
    store.owners.recount()


def preempt_jobs(store: Store, settings: Settings) -> None:
    """Stop preemptible jobs whose room an owner with a smaller share waits for."""
    for plan in preempt(store):
        victims = ", ".join(plan.victims) or "none"
        logger.info("Room is made for job %s, by preempting %s.", plan.job, victims)


def brief_flower(store: Store, settings: Settings) -> None:
    """Tell a Flower that has just started or reconnected what it has missed."""
    if count := store.maintenance.brief_new_listeners(_JOBS_TOLD_TO_FLOWER):
        logger.info("A new listener was told of %d jobs.", count)


CHECKS: dict[str, Callable[[Store, Settings], None]] = {
    check.__name__: check
    for check in (
        obey_backend,
        reap_leases,
        enforce_deadlines,
        reclaim_shards,
        release_held,
        continue_backlog,
        resend_tickets,
        recount_shares,
        preempt_jobs,
        brief_flower,
    )
}
