"""Defines the commands that show and set how owners share a pool."""

from typing import Annotated

from typer import Argument, Option

from tasks_pkg.cli.arguments import AsJson, connect
from tasks_pkg.cli.help import SHARE, Commands
from tasks_pkg.client.display.console import say
from tasks_pkg.model.errors import InvalidInput

commands = Commands(SHARE)


@commands.add("jobyard owners")
def owners(as_json: AsJson = False) -> None:
    """Show each owner's share, quota and use in the last week."""
    from tasks_pkg.cli.display import print_json
    from tasks_pkg.cli.render.owners import print_owners
    from tasks_pkg.service.views.owners import describe_sharing

    view = describe_sharing(connect())
    if as_json:
        print_json(view.owners)
    elif view.owners:
        print_owners(view.owners)
    else:
        say("Nobody has used the pool in the last week.")


@commands.add("jobyard quota ada --gpus 2 --slots 8", "jobyard quota ada --gpus none")
def quota(
    owner: Annotated[str, Argument(metavar="OWNER", help="A name, as `jobyard owners` shows it.")],
    gpus: Annotated[
        str | None, Option(metavar="N", help="The most GPUs at once, or none for no limit.")
    ] = None,
    slots: Annotated[
        str | None, Option(metavar="N", help="The most jobs at once, or none for no limit.")
    ] = None,
) -> None:
    """Show or change the limits on what an owner's jobs may hold.

    Running jobs continue. Preemptible jobs may go beyond a quota while the pool has idle capacity.
    """
    from tasks_pkg.cli.render.owners import print_quota
    from tasks_pkg.service.sharing import set_quota
    from tasks_pkg.service.views.owners import describe_sharing

    given = {"gpus": gpus, "slots": slots}
    limits = {name: _parse_limit(text, name) for name, text in given.items() if text is not None}
    connection, owner = connect(), owner.strip()
    known = [view.name for view in describe_sharing(connection).owners if view.name]
    if limits:
        set_quota(connection, owner, limits)
    print_quota(owner, describe_sharing(connection).owners)
    if known and owner not in known:
        say(f"Check the name: {owner!r} has had no job lately, unlike {', '.join(known[:10])}.")


@commands.add(
    "jobyard sharing", "jobyard sharing --order fifo", "jobyard sharing --min-run-time 10m"
)
def sharing(
    order: Annotated[
        str | None,
        Option(
            metavar="ORDER",
            help="With fair, owners take turns. With fifo, all jobs wait in one line.",
            autocompletion=lambda: ["fair", "fifo"],
        ),
    ] = None,
    min_run_time: Annotated[
        str | None,
        Option(metavar="DURATION", help="How long a job runs before it may first be preempted."),
    ] = None,
) -> None:
    """Show or change the pool's rules for turns and preemption."""
    from tasks_pkg.cli.render.owners import print_rules
    from tasks_pkg.service.sharing import set_rules
    from tasks_pkg.service.views.owners import describe_sharing

    connection = connect()
    set_rules(connection, order, min_run_time)
    print_rules(describe_sharing(connection))


def _parse_limit(text: str, name: str) -> float | None:
    if text.strip().lower() == "none":
        return None
    try:
        number = float(text)
    except ValueError:
        raise InvalidInput(f"--{name} {text!r} is invalid. Give a number, or none.") from None
    return int(number) if number.is_integer() else number
