"""Applies and lifts the limits of limits.lua, a page of jobs at a time."""

from collections.abc import Sequence

from more_itertools import chunked

from tasks_pkg.store.connection.client import PAGE, RedisClient
from tasks_pkg.store.scripting.script import Script


class ApplyLimits(Script, frozen=True):
    jobs: Sequence[str]


class ReleaseGroup(Script, frozen=True):
    kind: str
    group: str


def apply_limits(client: RedisClient, jobs: Sequence[str]) -> None:
    """Hold the jobs that a new limit applies to. If we die halfway, their claims hold the rest."""
    for page in chunked(jobs, PAGE):
        client.run(ApplyLimits(page))


def release_group(client: RedisClient, kind: str, group: str) -> None:
    """Admit the jobs that a lifted limit held. If we die halfway, the monitor admits the rest."""
    while client.run(ReleaseGroup(kind, group)):
        pass
