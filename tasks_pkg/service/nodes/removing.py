"""Takes an added node out of the pool, and deletes what `add` put on it."""

import time

from msgspec import structs

from tasks_pkg.local.layout import Layout
from tasks_pkg.local.nodes import installing
from tasks_pkg.local.nodes.account import Account, NodeError, current_login
from tasks_pkg.local.nodes.records import Goal, LinkState, NodeRecord, NodeRecords
from tasks_pkg.local.nodes.session import INSTALL_IS_GONE
from tasks_pkg.model.errors import NotFound, suggest
from tasks_pkg.model.places.ssh_host import SshHost
from tasks_pkg.model.values.units import counted
from tasks_pkg.service.connection import Say
from tasks_pkg.service.nodes.pool import PoolOfNodes
from tasks_pkg.settings import Settings

_POLL_SECONDS = 0.1
_SECONDS_TO_STOP = 180


def find_node(records: NodeRecords, host: SshHost) -> NodeRecord:
    if record := records.get(host):
        return record
    raise NotFound(f"No node {str(host)!r} has been added. {suggest(str(host), records.all())}")


def forget_node(records: NodeRecords, host: SshHost) -> None:
    """Drop a node's record and its link, and touch nothing on it."""
    with records.changing(host):
        records.delete(find_node(records, host).host)


def remove_node(pool: PoolOfNodes, host: SshHost, say: Say, *, now: bool) -> None:
    """Wait for a node's jobs, or with `now` send them back to their queues, and clear the node."""
    with pool.records.changing(host):
        record = find_node(pool.records, host)
        if pool.settings.ssh != Settings.ssh or record.login.command == Settings.ssh:
            record = structs.replace(record, login=current_login(pool.settings))
        try:
            if record.goal is not Goal.NOTHING:
                goal = Goal.STOP if now else Goal.DRAIN
                _await_stop(pool, pool.records.put(structs.replace(record, goal=goal)), say)
            say(f"Deleting {record.folder} on {host}.")
            is_gone = installing.clear(Account(host, record.login), record.folder)
        except NodeError as error:
            raise NodeError(
                f"{host} is not removed yet. {error} If it is gone for good, pass --forget."
            ) from None
        pool.records.delete(record.host)
    if not is_gone:
        say(
            f"{record.folder} stays on {host}. It has files that you put there, or that jobs "
            "could not upload."
        )


def _await_stop(pool: PoolOfNodes, record: NodeRecord, say: Say) -> None:
    jobs_named, deadline = 0, time.monotonic() + _SECONDS_TO_STOP
    while True:
        status, worker = pool.look_at(record)
        jobs = worker.jobs if worker else ()
        if status.state is LinkState.STOPPED:
            return
        if status.is_failing and not jobs:
            if INSTALL_IS_GONE in (status.error or ""):
                return
            raise NodeError(status.error)
        if jobs:
            deadline = time.monotonic() + _SECONDS_TO_STOP
        elif time.monotonic() > deadline:
            raise NodeError(
                f"Its worker has not stopped. See {Layout(pool.settings).log('links')}."
            )
        if jobs and len(jobs) != jobs_named:
            jobs_named = len(jobs)
            hint = "" if record.goal is Goal.STOP else " With --now, they would go on elsewhere."
            say(f"Waiting for {counted(len(jobs), 'job')} on {record.host}.{hint}")
        time.sleep(_POLL_SECONDS)
