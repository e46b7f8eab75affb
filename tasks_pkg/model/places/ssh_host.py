"""Parses the name of an account on another machine, as users give it to ssh."""

import re
from typing import NamedTuple

from tasks_pkg.model.errors import InvalidInput

_FORM = re.compile(
    r"(?:ssh://)?(?P<user>\w[\w.@\\+-]*@)?"
    r"(?:(?P<host>\w[\w.+-]*)|\[(?P<ipv6>[\w:.%]+)\])(?::(?P<port>\d{1,5}))?/?",
    re.ASCII,
)
_LONGEST = 300


class SshHost(NamedTuple):
    """An account. Its text can pass neither for an option of ssh nor for a command."""

    destination: str
    """A host or one of the user's aliases, perhaps after `user@`."""
    port: int | None = None

    def __str__(self) -> str:
        user, at, host = self.destination.rpartition("@")
        text = f"{user}{at}[{host}]" if ":" in host else self.destination
        return f"{text}:{self.port}" if self.port else text

    @classmethod
    def parse(cls, text: str) -> "SshHost":
        match = _FORM.fullmatch(text.strip()) if len(text) <= _LONGEST else None
        if not match or not 0 < int(match["port"] or 22) < 2**16:
            shown = re.sub(r"(?<!ssh):.*@", ":***@", text)
            raise InvalidInput(
                f"{shown!r:.100} is not a host. Give [user@]host[:port], or a name from "
                "~/.ssh/config. Passwords and options do not go here."
            )
        destination = (match["user"] or "") + (match["host"] or match["ipv6"])
        return cls(destination, int(match["port"]) if match["port"] else None)
