"""Decides who may use the server: the token, and the hosts and origins that requests may name."""

import hashlib
import ipaddress
import re
import secrets
from collections.abc import Collection
from pathlib import Path

from tasks_pkg.files.locks import locked
from tasks_pkg.local.own_files import ensure_password

_TOKEN_BYTES = 24
_HOST_HEADER = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)]|(?P<name>[\w.-]+))(?::\d+)?")


def load_token(home: Path, *, renew: bool = False) -> str:
    """Return a home's token. It is stored, so that open pages outlive a restart of the server."""
    folder = home / "ui"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    with locked(folder):
        if renew:
            (folder / "token").unlink(missing_ok=True)
        return ensure_password(folder / "token")


class Access:
    """Holds the rules of one server. `is_public` says that it listens beyond loopback."""

    def __init__(self, token: str, host_names: Collection[str], *, is_public: bool) -> None:
        self.token = token
        self.cookie_name = f"jobyard-{hashlib.sha256(token.encode()).hexdigest()[:8]}"
        """A browser shares cookies between ports, so each token needs a name of its own."""
        self._host_names = {"localhost", *(name.lower() for name in host_names)}
        self.is_public = is_public
        self._single_use_token: str | None = None

    def new_single_use_token(self) -> str:
        """Return a token for a browser's command line, which other users of a machine can read."""
        self._single_use_token = secrets.token_hex(_TOKEN_BYTES)
        return self._single_use_token

    def is_token(self, text: str) -> bool:
        return matches(text, self.token)

    def redeem(self, text: str) -> bool:
        """Return whether the token in a link earns the cookie."""
        if self._single_use_token and matches(text, self._single_use_token):
            self._single_use_token = None
            return True
        return self.is_token(text)

    def allows_host(self, header: str) -> bool:
        """Refuse unknown names, because any website can make its own name lead here."""
        if not (match := _HOST_HEADER.fullmatch(header.lower())):
            return False
        host = match["ipv6"] or match["name"]
        try:
            return ipaddress.ip_address(host).is_loopback or self.is_public
        except ValueError:
            return host in self._host_names


def is_same_origin(origin: str, host: str) -> bool:
    return origin.lower() in (f"http://{host.lower()}", f"https://{host.lower()}")


def matches(text: str, token: str) -> bool:
    return secrets.compare_digest(text.encode(errors="replace"), token.encode())
