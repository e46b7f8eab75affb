"""Opening the embedded pool to other machines."""

import os
import re
import secrets
import shlex
import socket
from pathlib import Path

from tasks_pkg.model.errors import InvalidInput

Endpoint = tuple[str, int]


def parse_endpoint(text: str) -> Endpoint | None:
    if text.lower() == "none":
        return None
    match = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]+)):(\d{1,5})", text)
    if not match or not 0 < int(match[3]) < 2**16:
        raise InvalidInput(
            f"--listen {text} will not do. Give one of this machine's addresses and a port, "
            "such as 10.0.0.5:6379, or 0.0.0.0:6379 for all of them, or none."
        )
    return match[1] or match[2], int(match[3])


def bind_address(endpoint: Endpoint) -> str:
    """The address that the server should bind, once that is known to work."""
    try:
        family, *_, address = socket.getaddrinfo(*endpoint, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except (OSError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise InvalidInput(
            f"Cannot listen on {_show_endpoint(*endpoint)}: {reason}. Run `jobyard up --listen` with "
            "another address, or with none."
        ) from None
    return str(address[0])


def ensure_password(path: Path) -> str:
    """It stays from start to start, so that the nodes come back by themselves."""
    if not (path.exists() and path.read_text().strip()):
        write_private(path, secrets.token_hex(24))
    return path.read_text().strip()


def write_private(path: Path, text: str) -> None:
    path.unlink(missing_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)


def how_to_join(endpoint: Endpoint, password_file: Path) -> str:
    host = socket.gethostname() if endpoint[0] in ("0.0.0.0", "::") else endpoint[0]
    fetch = f"ssh {host} {shlex.quote(f'cat {shlex.quote(str(password_file))}')}"
    return (
        f"Its password is in {password_file}. To join from another machine:\n\n"
        f'    export JOBYARD_URL="redis://:$({fetch})@{_show_endpoint(host, endpoint[1])}"\n'
        "    jobyard worker\n\n"
        "`jobyard worker URL` does the same. The traffic is not encrypted, and whoever has the "
        "password can run code on every node."
    )


def _show_endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
