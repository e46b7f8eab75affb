"""Defines the command that serves the dashboard."""

import os
import sys
from typing import Annotated

from typer import Option

from tasks_pkg.cli.arguments import connect
from tasks_pkg.cli.help import INSPECT, Commands
from tasks_pkg.client.display.console import say

commands = Commands(INSPECT)


@commands.add("jobyard ui", "jobyard ui --port 9000 --no-browser")
def ui(
    port: Annotated[
        int | None,
        Option(
            "--port",
            metavar="PORT",
            min=0,
            max=65535,
            help="The port to listen on. [default: 8765, or any free one]",
        ),
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the link.")] = False,
    host: Annotated[
        str, Option("--host", metavar="ADDRESS", help="The address to listen on.")
    ] = "127.0.0.1",
    allowed_hosts: Annotated[
        list[str] | None,
        Option("--allow-host", metavar="NAME", help="Answer under this name too. Repeatable."),
    ] = None,
    new_token: Annotated[
        bool, Option("--new-token", help="Replace the token. Stop any other `jobyard ui` first.")
    ] = False,
    files_port: Annotated[
        int | None,
        Option(
            "--serve-files",
            metavar="PORT",
            min=1,
            max=65535,
            help="Also be the file server of a pool that has its own Redis, on this port.",
        ),
    ] = None,
) -> None:
    """Serve the dashboard and the HTTP API, and print their link.

    Whoever has the link can run code on the pool.
    """
    from tasks_pkg.service.serving_files import announce_files
    from tasks_pkg.web.access import load_token
    from tasks_pkg.web.server import Server, access_for, link_to, listen

    listener, connection = listen(host, port), connect()
    token = load_token(connection.settings.home, renew=new_token)
    access = access_for(listener, token, [host, *(allowed_hosts or ())])
    listeners, files = [listener], None
    if files_port:
        listeners.append(listen(host, files_port))
        files = announce_files(connection, files_port)
    server = Server(connection, listeners, access, files)
    print(link_to(listener, token), flush=True)
    say("The dashboard runs until Ctrl-C.")
    if access.is_public:
        say("Other machines can reach it, without encryption. An SSH tunnel is safer.")
    if not no_browser and _has_desktop():
        _open_in_browser(link_to(listener, access.new_single_use_token()))
    server.run_until_stopped()


def _has_desktop() -> bool:
    """Return false where `webbrowser` would start a text browser in this terminal."""
    variables = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    return sys.platform != "linux" or any(map(os.environ.get, variables))


def _open_in_browser(link: str) -> None:
    import threading
    import webbrowser

    # For some browsers the call returns only when they exit.
    threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
