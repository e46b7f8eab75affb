"""Obeys what Celery clients write to the backend entries of running jobs."""

from scheduler.round import Round

_WARNINGS = {
    "stopped": "Job %s is stopping: its status in Celery was set to STOPPING.",
    "status_changed": "Job %s is stopping: someone gave it a final status in Celery.",
    "forgotten": "Job %s is PENDING in Celery, or has no entry. It is reset if that lasts.",
    "reset": "Job %s was reset: it stayed PENDING in Celery, or without an entry.",
}


def obey(now: Round) -> None:
    if now.settings.outside_signals:
        for job, action in now.store.maintenance.obey_signals(now.number).items():
            now.log.warning(_WARNINGS[action], job)
