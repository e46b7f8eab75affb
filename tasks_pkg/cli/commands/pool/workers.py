"""Defines the commands that list and drain workers."""

from typing import Annotated

from typer import Argument, Option

from tasks_pkg.cli import completions
from tasks_pkg.cli.arguments import AsJson, connect
from tasks_pkg.cli.help import RUN_POOL, Commands
from tasks_pkg.client.display.console import say
from tasks_pkg.model.values.text import printable

commands = Commands(RUN_POOL)


@commands.add("jobyard workers")
def workers(
    mine: Annotated[bool, Option("--mine", help="Only those that run a job of yours.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the live workers, and the resources of their nodes.

    For each resource, it shows how much the node has, and how much is reserved, used and free.
    """
    from tasks_pkg.cli.display import print_json
    from tasks_pkg.cli.render.workers import print_nodes, print_workers
    from tasks_pkg.scheduling.explain import NO_MONITOR
    from tasks_pkg.service.views.workers import describe_fleet

    connection = connect()
    fleet = describe_fleet(connection)
    owner = connection.settings.owner
    listed = [worker for worker in fleet.workers if not mine or owner in worker.owners]
    if as_json:
        print_json(listed)
    elif listed:
        print_workers(listed)
        print()
        their_nodes = {worker.node for worker in listed}
        print_nodes([node for node in fleet.nodes if node.name in their_nodes])
    elif fleet.workers:
        say("No worker runs a job of yours.")
    else:
        say("No worker is alive. Start one: jobyard worker")
    if not fleet.monitored:
        say(NO_MONITOR)


@commands.add("jobyard drain node3", "jobyard drain node3 --undo")
def drain(
    worker: Annotated[
        str,
        Argument(
            metavar="WORKER",
            help="A worker's name or id, or a host's name for all its workers.",
            autocompletion=completions.workers,
        ),
    ],
    undo: Annotated[bool, Option("--undo", help="Let the worker take jobs again.")] = False,
) -> None:
    """Let a worker finish its jobs and take no more."""
    from tasks_pkg.model.values.units import counted
    from tasks_pkg.service import control

    for found in control.drain(connect(), worker, undo=undo):
        if undo:
            news = "takes jobs again"
        else:
            news = f"takes no more jobs, and has {counted(len(found.jobs), 'job')} to finish"
        print(printable(f"{found.name} {news}"))
