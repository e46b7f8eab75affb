"""Recovers the jobs of dead workers, and takes those workers off the list."""

from scheduler.round import Round


def reap(now: Round) -> None:
    for job, status in now.store.maintenance.reap_leases().items():
        now.log.warning("Job %s lost its worker, and is now %s.", job, status)
    for worker in now.store.maintenance.drop_silent_workers():
        now.log.warning("The worker %s has gone silent.", worker.name)
