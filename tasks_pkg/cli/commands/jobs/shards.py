"""Defines the `shards` command."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tasks_pkg.cli.arguments import AsJson, connect, open_pool
from tasks_pkg.cli.help import BATCHES, Commands
from tasks_pkg.client.display.console import say
from tasks_pkg.client.pool_internals import connection_of
from tasks_pkg.model.errors import InvalidInput, ShardsFailed

if TYPE_CHECKING:
    from tasks_pkg.client.shards import Shards
    from tasks_pkg.service.connection import Connection

commands = Commands(BATCHES)

_FAILURES_LISTED = 20
_SECONDS_FOR_A_CONSUMER = 3
"""A consumer that is no job is seen only when it takes a shard, for which it has this long."""


@commands.add("jobyard shards", "jobyard shards 7b0e --retry --wait")
def shards(
    set_id: Annotated[
        str | None, Argument(metavar="[ID]", help="A shard set's id, or the start of one.")
    ] = None,
    wait: Annotated[
        bool, Option("--wait", "-w", help="Show progress, and exit with 1 if any shard fails.")
    ] = False,
    retry: Annotated[bool, Option("--retry", help="Put the failed shards back.")] = False,
    delete: Annotated[bool, Option("--delete", help="Remove the set.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the shard sets, or show one's counts, counters and failures."""
    from tasks_pkg.cli.display import print_json
    from tasks_pkg.cli.following import detach_on_ctrl_c
    from tasks_pkg.cli.render.shards import print_shard_set
    from tasks_pkg.service.views.shards import describe_shard_set, describe_shard_set_in_full

    if set_id is None:
        if wait or retry or delete:
            raise InvalidInput(
                "--wait, --retry and --delete need a shard set's id. `jobyard shards` lists them."
            )
        _list_sets(as_json)
        return
    pool = open_pool()
    connection, found = connection_of(pool), pool.get_shards(set_id)
    if delete:
        found.delete()
        print(found.id, "deleted")
        return
    if retry:
        found.retry()
    if wait:
        with detach_on_ctrl_c():
            _await_consumer(connection, found, give_up=retry)
            found.wait()
    if as_json:
        print_json(describe_shard_set_in_full(connection, found.id))
    else:
        view = describe_shard_set(connection, found.id)
        print_shard_set(view, found.failures(_FAILURES_LISTED))


def _await_consumer(connection: "Connection", found: "Shards", *, give_up: bool) -> None:
    """Wait until something works on a set. If no job could, say so, or with `give_up` raise."""
    from tasks_pkg.model.values.units import counted
    from tasks_pkg.service.reading.query import any_job_may_run

    before = found.progress()
    while not (before.doing or found.wait(_SECONDS_FOR_A_CONSUMER, progress=False)):
        # A job with a dependency does not count, since it may be waiting for this very set.
        could_consume = any_job_may_run(connection)
        if found.progress() != before:
            return
        idle = f"Nothing is working on {found.id}, which has {counted(before.todo, 'shard')} to do."
        fix = f'Start consumers with Pool().get_shards("{found.id}").run(...).'
        if could_consume:
            connection.say_once(f"{idle} Waiting, in case an unfinished job takes them.")
        elif give_up:
            raise ShardsFailed(f"{idle} {fix}")
        else:
            connection.say_once(f"{idle} {fix} Waiting for them.")


def _list_sets(as_json: bool) -> None:
    from tasks_pkg.cli.display import print_json
    from tasks_pkg.cli.render.shards import print_shard_sets
    from tasks_pkg.service.views.shards import describe_shard_sets

    shard_sets = describe_shard_sets(connect())[::-1]
    if as_json:
        print_json(shard_sets)
    elif shard_sets:
        print_shard_sets(shard_sets)
    else:
        say("There are no shards yet.")
