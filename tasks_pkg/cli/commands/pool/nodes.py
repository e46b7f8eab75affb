"""Defines the commands that add, list and remove nodes over SSH."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from tasks_pkg.cli.arguments import AsJson, Queues, Slots, Yes, parse_queues
from tasks_pkg.cli.confirmation import confirm
from tasks_pkg.cli.help import RUN_POOL, Commands
from tasks_pkg.client.display.console import say
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.places.ssh_host import SshHost
from tasks_pkg.model.places.systems import require_linux

if TYPE_CHECKING:
    from tasks_pkg.settings import Settings

commands = Commands(RUN_POOL)


@commands.add("jobyard add gpu1 gpu2 -Q gpu,default", "jobyard add ada@10.0.0.7:2222 -c 4")
def add(
    hosts: Annotated[
        list[str],
        Argument(metavar="HOST...", help="[user@]host[:port], or a name from ~/.ssh/config."),
    ],
    queues: Queues = None,
    slots: Slots = None,
) -> None:
    """Make SSH accounts nodes of the pool on this machine, or upgrade them.

    A node needs Linux and a package index, but no root, Python or open port. One that is added
    again keeps its queues and slots, unless you give others.
    """
    settings = _settings_of_own_pool()

    from tasks_pkg.cli.render.added_nodes import print_added_nodes
    from tasks_pkg.service.nodes.adding import add_nodes
    from tasks_pkg.service.nodes.pool import PoolOfNodes
    from tasks_pkg.service.views.added_nodes import describe_added_nodes

    wanted, names = list(dict.fromkeys(map(SshHost.parse, hosts))), parse_queues(queues)
    added = set(map(str, add_nodes(PoolOfNodes(settings, say), wanted, names, slots, say)))
    if added:
        print_added_nodes([node for node in describe_added_nodes(settings) if node.host in added])
    if len(added) < len(wanted):
        raise typer.Exit(1)


@commands.add("jobyard nodes")
def nodes(as_json: AsJson = False) -> None:
    """List the added nodes, each with its state and its last error."""
    settings = _settings_of_own_pool()

    from tasks_pkg.cli.display import print_json
    from tasks_pkg.cli.render.added_nodes import print_added_nodes, print_remarks
    from tasks_pkg.service.views.added_nodes import describe_added_nodes

    found = describe_added_nodes(settings)
    if as_json:
        print_json(found)
    elif found:
        print_added_nodes(found)
        print_remarks(found)
    else:
        say("No node has been added. Add one: jobyard add HOST")


@commands.add("jobyard remove gpu1", "jobyard remove gpu1 --now --yes")
def remove(
    host: Annotated[str, Argument(metavar="HOST", help="The node, as `jobyard nodes` lists it.")],
    now: Annotated[
        bool, Option("--now", help="Stop its jobs, which then resume on other nodes.")
    ] = False,
    forget: Annotated[
        bool, Option("--forget", help="Only drop it from the list, if it is gone for good.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Let a node finish its jobs, and delete what `add` put on it."""
    settings = _settings_of_own_pool()

    from tasks_pkg.service.nodes.pool import PoolOfNodes, records_of
    from tasks_pkg.service.nodes.removing import find_node, forget_node, remove_node

    account, records = SshHost.parse(host), records_of(settings)
    folder = find_node(records, account).folder
    if forget:
        if not yes:
            confirm(f"Forget {account}, and leave {folder} and any worker there?")
        forget_node(records, account)
        say(f"{account} is forgotten. {folder} stays there, and so does its worker if that runs.")
        return
    if not yes:
        confirm(f"Take {account} out of the pool, and delete {folder} there?")
    pool = PoolOfNodes(settings, say)
    try:
        remove_node(pool, account, say, now=now)
    except KeyboardInterrupt:
        say(f"{account} goes on leaving. Run this again to delete its folder, or `add` to keep it.")
        raise
    say(f"{account} is removed.")


def _settings_of_own_pool() -> "Settings":
    from tasks_pkg.settings import Settings

    require_linux("Managing nodes", "Run this on the machine that has the pool.")
    settings = Settings.load()
    if settings.url and not settings.is_embedded:
        raise InvalidInput(
            f"Nodes belong to an embedded pool, and the address {settings.url} is set. "
            f"Run this on {settings.url.ssh or 'the machine of the pool'}, with no address set."
        )
    return settings
