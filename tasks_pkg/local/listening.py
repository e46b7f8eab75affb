"""Opens the embedded pool to other machines, with an address and a password."""

import re
import shlex
import socket
from pathlib import Path

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.places.address import join_host_port

Endpoint = tuple[str, int]
"""A host and a port."""

_ENDPOINT = re.compile(r"(?:\[(?P<ipv6>[\w:.%]+)\]|(?P<host>[\w.-]+)):(?P<port>\d{1,5})")


def parse_endpoint(text: str) -> Endpoint | None:
    """Parse the value of `--listen`, which is HOST:PORT, [IPV6]:PORT or "none"."""
    if text.lower() == "none":
        return None
    match = _ENDPOINT.fullmatch(text)
    if not match or not 0 < int(match["port"]) < 2**16:
        raise InvalidInput(
            f"--listen {text} is invalid. Give one of this machine's addresses and a port, "
            "such as 10.0.0.5:6379. Use 0.0.0.0:6379 to listen on every address, or none to "
            "close the pool to other machines."
        )
    return match["ipv6"] or match["host"], int(match["port"])


def bind_address(endpoint: Endpoint) -> str:
    """Return the IP address for the server to bind, after checking that it can be bound."""
    try:
        family, *_, address = socket.getaddrinfo(*endpoint, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except (OSError, UnicodeError) as error:
        message = str(getattr(error, "strerror", None) or error)
        # Python appends "(while attempting to bind on address ...)", which repeats the address.
        reason = message.partition(" (while")[0]
        raise InvalidInput(
            f"Cannot listen on {join_host_port(*endpoint)}: {reason}. Run `jobyard up --listen` "
            "with another address, or with none."
        ) from None
    return str(address[0])


def how_to_join(endpoint: Endpoint, password_file: Path) -> str:
    """Return instructions for joining the pool from another machine. They hold no password."""
    host, port = endpoint
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    print_password = f"cat {shlex.quote(str(password_file))}"
    fetch_password = f"ssh {host} {shlex.quote(print_password)}"
    return (
        f"Its password is in {password_file}. To join from another machine:\n\n"
        f'    export JOBYARD_URL="redis://:$({fetch_password})@{join_host_port(host, port)}"\n'
        "    jobyard worker\n\n"
        "`jobyard worker URL` does the same. The traffic is not encrypted, and whoever has the "
        "password can run code on every node."
    )
