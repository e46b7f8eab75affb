"""Ends the attempts whose live workers have failed to, a lease after a stop or a timeout."""

from scheduler.round import Round


def enforce(now: Round) -> None:
    for job, status in now.store.maintenance.enforce_deadlines().items():
        now.log.warning("Job %s outlived its grace, and is now %s.", job, status)
