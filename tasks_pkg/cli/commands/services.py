"""Verbs that run the pool's own processes."""

import os
import sys
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer
from typer import Argument, Option

from tasks_pkg.cli.arguments import split_commas
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.values.address import Address

if TYPE_CHECKING:
    from tasks_pkg.settings import Settings

commands = typer.Typer()

Queues = Annotated[
    list[str] | None, Option("--queues", "-Q", "-q", help="As a,b: a goes before b.")
]
Slots = Annotated[
    int | None,
    Option("--slots", "--concurrency", "-c", min=1, help="Jobs at a time. [default: the cores]"),
]


@commands.command()
def up(
    queues: Queues = None,
    slots: Slots = None,
    listen: Annotated[
        str | None,
        Option(metavar="HOST:PORT|none", help="Let other machines join, with a password."),
    ] = None,
) -> None:
    """Start the pool on this machine, in the background.

    It remembers these options for the next start.
    """
    from tasks_pkg.client.console import say
    from tasks_pkg.local.embedded import EmbeddedPool
    from tasks_pkg.local.listening import how_to_join
    from tasks_pkg.settings import Settings

    pool = EmbeddedPool(settings := Settings.load(), say)
    started = pool.start(_queues(queues), slots, listen)
    say(f"The pool in {settings.home} is {'up' if started else 'up already'}.")
    if endpoint := pool.listens:
        say(how_to_join(endpoint, settings.password_file))
    if not settings.is_embedded:
        say(f"The other verbs do not use it while the address {settings.url} is set.")
    print(settings.embedded_address)


@commands.command()
def down(now: Annotated[bool, Option("--now", help="Give running jobs no grace.")] = False) -> None:
    """Stop the pool on this machine. Its jobs go on at the next start."""
    from tasks_pkg.client.console import say
    from tasks_pkg.local.embedded import EmbeddedPool
    from tasks_pkg.settings import Settings

    stopped = EmbeddedPool(settings := Settings.load(), say).stop(now=now)
    say(f"The pool on this machine {'is down' if stopped else 'was not up'}.")
    if not settings.is_embedded:
        say(f"The one at {settings.url} is left alone.")


@commands.command()
def worker(
    url: Annotated[str | None, Argument(help="The pool's address, unless it is set.")] = None,
    queues: Queues = None,
    slots: Slots = None,
    name: Annotated[str | None, Option("--name", "-n", help="[default: its process id]")] = None,
    turns: Annotated[bool, Option("--turns", help="Take from the queues in turn.")] = False,
) -> None:
    """Run a worker in this terminal."""
    if url is not None:  # At once, since a command line is for all to see.
        words = [word for word in sys.argv[1:] if word != url]
        command = [sys.executable, "-P", "-m", "tasks_pkg", *words]
        os.execve(command[0], command, os.environ | {"JOBYARD_URL": Address.parse(url).url})

    from tasks_pkg.client.console import say
    from tasks_pkg.local.services import worker_command
    from tasks_pkg.service.connection import Connection

    name = name or str(os.getpid())
    command = worker_command(
        _queues(queues) or ["default"], slots, name if "@" in name else f"{name}@%h"
    )
    if turns:
        os.environ["JOBYARD_QUEUE_ORDER"] = "turns"
    settings = Connection(None, say).settings
    if settings.url is None:
        say("No address is set, so this joins the pool on this machine. For another, give its URL.")
    _become(command, settings)


@commands.command()
def flower(port: Annotated[int, Option(min=1, max=65535)] = 5555) -> None:
    """Run Flower, the web view, for this machine only."""
    import importlib.util
    import socket

    from tasks_pkg.client.console import say
    from tasks_pkg.local.services import flower_command
    from tasks_pkg.service.connection import Connection

    if importlib.util.find_spec("flower") is None:
        raise JobyardError("Flower is not installed. Run: pip install flower")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise JobyardError(f"Cannot listen on port {port}: {reason}. Choose a --port.") from None
    settings = Connection(None, say).settings
    say(f"Flower is at http://127.0.0.1:{port}/ until Ctrl-C.")
    _become(flower_command(port), settings)


def _queues(words: list[str] | None) -> list[str]:
    from tasks_pkg.model.options import check_queue

    return list(dict.fromkeys(map(check_queue, split_commas(words))))


def _become(command: list[str], settings: "Settings") -> NoReturn:
    from tasks_pkg.local.services import NEUTRAL_FOLDER, service_env

    env = service_env(settings)
    os.chdir(NEUTRAL_FOLDER)
    os.execve(command[0], command, env)
