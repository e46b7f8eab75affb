"""Tells a Flower that has just started, or reconnected, what it has missed."""

from scheduler.round import Round

NEWEST = 1000


def correct(now: Round) -> None:
    if told := now.store.maintenance.brief_new_listeners(NEWEST):
        now.log.info("A new listener was told of %d jobs.", told)
