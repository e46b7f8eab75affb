"""Defines the commands that start and stop the pool's own processes."""

import os
import sys
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Argument, Option

from tasks_pkg.cli.arguments import Queues, Slots, connect, parse_queues
from tasks_pkg.cli.help import RUN_POOL, Commands
from tasks_pkg.client.display.console import say
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.places.address import Address
from tasks_pkg.model.places.systems import require_linux

if TYPE_CHECKING:
    from tasks_pkg.settings import Settings

commands = Commands(RUN_POOL)


@commands.add("jobyard up -Q gpu,default -c 4", "jobyard up --listen 192.168.1.5:6379")
def up(
    queues: Queues = None,
    slots: Slots = None,
    listen: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT|none",
            help="Let other machines join at this address, with a password. none closes it again.",
        ),
    ] = None,
) -> None:
    """Start the pool on this machine, in the background.

    It remembers these options for the next start.
    """
    require_linux("`jobyard up`")
    from tasks_pkg.local.control.embedded import EmbeddedPool
    from tasks_pkg.local.listening import how_to_join
    from tasks_pkg.settings import Settings

    settings = Settings.load()
    pool = EmbeddedPool(settings, say)
    started = pool.start(parse_queues(queues), slots, listen)
    say(f"The pool in {settings.home} is {'up' if started else 'up already'}.")
    if endpoint := pool.endpoint:
        say(how_to_join(endpoint, settings.password_file))
    if not settings.is_embedded:
        say(f"The other commands do not use it while the address {settings.url} is set.")
    print(settings.embedded_address)


@commands.add("jobyard down")
def down(
    now: Annotated[bool, Option("--now", help="Give running jobs no grace period.")] = False,
) -> None:
    """Stop the pool on this machine.

    Its unfinished jobs continue at the next start.
    """
    require_linux("`jobyard down`")
    from tasks_pkg.local.control.embedded import EmbeddedPool
    from tasks_pkg.service.nodes.pool import nodes_left_running
    from tasks_pkg.settings import Settings

    settings = Settings.load()
    stopped = EmbeddedPool(settings, say).stop(now=now)
    say(f"The pool on this machine {'is down' if stopped else 'was not up'}.")
    if hosts := nodes_left_running(settings):
        say(f"It could not reach {', '.join(hosts)}, where the worker and its jobs may still run.")
        say("To try again, run `jobyard up` and then `jobyard down`.")
    if not settings.is_embedded:
        say(f"The one at {settings.url} is left alone.")


@commands.add("jobyard worker -Q gpu,default -c 2", "jobyard worker redis://lab:6379 --name spare")
def worker(
    url: Annotated[
        str | None,
        Argument(metavar="[URL]", help="The pool's address, if it is not in the settings."),
    ] = None,
    queues: Queues = None,
    slots: Slots = None,
    name: Annotated[
        str | None,
        Option("--name", "-n", metavar="NAME", help="The worker's name. [default: its process id]"),
    ] = None,
    turns: Annotated[
        bool, Option("--turns", help="Take from the queues in turn, not in order.")
    ] = False,
) -> None:
    """Run a worker in this terminal."""
    require_linux("`jobyard worker`")
    if url is not None:
        _restart_without_url(url)

    from tasks_pkg.local.services import worker_command
    from tasks_pkg.settings import Settings

    name = name or str(os.getpid())
    command = worker_command(
        parse_queues(queues) or ["default"], slots, name if "@" in name else f"{name}@%h"
    )
    if turns:
        os.environ["JOBYARD_QUEUE_ORDER"] = "turns"
    Settings.load().address.refuse_ssh()
    settings = connect().settings
    if settings.url is None:
        say("No address is set, so this joins the pool on this machine. For another, give its URL.")
    _exec_service(command, settings)


@commands.add("jobyard flower --port 5566")
def flower(
    port: Annotated[
        int, Option("--port", metavar="PORT", min=1, max=65535, help="The port to listen on.")
    ] = 5555,
) -> None:
    """Run Flower, Celery's web view, for this machine only."""
    require_linux("`jobyard flower`", "Use `jobyard ui` instead.")
    import importlib.util
    import socket

    from tasks_pkg.local.services import flower_command
    from tasks_pkg.settings import Settings

    if importlib.util.find_spec("flower") is None:
        raise JobyardError("Flower is not installed. Run: pip install flower")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise JobyardError(f"Cannot listen on port {port}: {reason}. Choose a --port.") from None
    Settings.load().address.refuse_ssh()
    settings = connect().settings
    say(f"Flower is at http://127.0.0.1:{port}/ until Ctrl-C.")
    _exec_service(flower_command(port), settings)


@commands.app.command(hidden=True)
def tunnel() -> None:
    """Be the far end of a client's `ssh://` address, until that client goes."""
    from tasks_pkg.local.tunnel_end import serve_tunnel

    serve_tunnel(say)


def _restart_without_url(url: str) -> NoReturn:
    """Run this command again with the address in its environment.

    This comes before any slow work, because every user of the machine can read a command line.
    """
    words = [word for word in sys.argv[1:] if word != url]
    command = [sys.executable, "-P", "-m", "tasks_pkg", *words]
    os.execve(command[0], command, os.environ | {"JOBYARD_URL": Address.parse(url).url})


def _exec_service(command: list[str], settings: "Settings") -> NoReturn:
    """Replace this process with one of the pool's services."""
    from tasks_pkg.local.services import NEUTRAL_FOLDER, service_env

    env = service_env(settings)
    os.chdir(NEUTRAL_FOLDER)
    os.execve(command[0], command, env)
