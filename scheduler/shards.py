"""Takes shards back from silent clients and from stragglers. A job's return with its attempt."""

from scheduler.round import Round


def take_back(now: Round) -> None:
    for news in now.store.maintenance.take_shards_back():
        now.log.warning("%s", news)
