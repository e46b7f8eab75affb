"""Sends a new ticket for each one that left the broker and was never claimed."""

from scheduler.round import Round


def resend(now: Round) -> None:
    # Too little patience costs only a stale ticket, so it need not be a whole lease.
    for job in now.store.maintenance.resend_tickets(now.settings.lease / 4):
        now.log.warning("Job %s lost its ticket, and has a new one.", job)
