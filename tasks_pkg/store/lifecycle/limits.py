"""Applies and lifts the limits of limits.lua, a page of jobs at a time."""

from collections.abc import Sequence

from more_itertools import consume

from tasks_pkg.store.backlog.backlog import Backlog
from tasks_pkg.store.connection.client import RedisClient
from tasks_pkg.store.connection.paging import run_paged
from tasks_pkg.store.scripting.script import Script


class ApplyLimits(Script, frozen=True):
    jobs: Sequence[str]


class ReleaseGroups(Script, frozen=True):
    wait_lists: Sequence[str]


def apply_limits(client: RedisClient, jobs: Sequence[str]) -> None:
    """Hold the jobs that a new limit applies to. If we die halfway, their claims hold the rest."""
    consume(run_paged(client, ApplyLimits, jobs))


def release_group(client: RedisClient, kind: str, group: str) -> None:
    """Admit the jobs that a lifted limit held. If we die halfway, the monitor admits the rest."""
    Backlog(client).finish(client.run(ReleaseGroups([f"{kind}:{group}"])))
