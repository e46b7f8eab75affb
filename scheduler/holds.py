"""Releases held jobs. Whoever lifts a hold does that at once, so this is only the backstop."""

from scheduler.round import Round


def release(now: Round) -> None:
    now.store.maintenance.release_held()
