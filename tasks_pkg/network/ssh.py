"""Builds commands for the system's ssh, and explains its failures.

The user's own configuration decides all that it can: keys, jump hosts and the check of host keys.
"""

import contextlib
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tasks_pkg.model.places.ssh_host import SshHost
from tasks_pkg.model.values.text import one_line

NO_PROMPTS = ("-o", "BatchMode=yes")
REFUSED_LOGIN = "It has refused the login."

_FAILED = 255
"""The exit status for ssh's own errors. Any other is that of the remote command."""
# These undo what a user's configuration may ask for with an interactive shell in mind.
_FOR_A_COMMAND = (
    *("-T", "-a", "-x"),
    *("-o", "RemoteCommand=none", "-o", "PermitLocalCommand=no", "-o", "LogLevel=INFO"),
    *("-o", "ServerAliveInterval=2", "-o", "ServerAliveCountMax=4"),
)
_FORWARDING_FIX = (
    "Its SSH server does not forward socket files. Ask its administrator to set "
    "AllowStreamLocalForwarding and AllowTcpForwarding to yes, and check that your key in "
    "authorized_keys is not restricted."
)
_FIXES = {
    "Could not resolve hostname": "Check the name, and that this machine is on its network.",
    "HOST IDENTIFICATION HAS CHANGED": (
        "Its host key has changed. Find out why, and then follow what `ssh {host}` advises."
    ),
    "Host key verification failed": "Run `ssh {host}` once, and accept its key if that is right.",
    "Permission denied \\(|Too many authentication": (
        REFUSED_LOGIN + " Run `ssh-copy-id {host}`, and `ssh-add` if your key has a passphrase."
    ),
    "forwarding (request )?failed|open failed": _FORWARDING_FIX,
    "refused|timed out|No route|unreachable|not responding|Connection (closed|reset)": (
        "Check that it is up, and that `ssh {host}` works."
    ),
}
_NO_ROOM = re.compile("No space left on device|Disk quota exceeded")


def connect_timeout(configuration: Mapping[str, str]) -> list[str]:
    """Return the options that give up soon on a silent host, unless the user has set a limit."""
    return [] if "connecttimeout" in configuration else ["-o", "ConnectTimeout=8"]


class Ssh(NamedTuple):
    """The way to one account."""

    host: SshHost
    command: str = "ssh"
    """What JOBYARD_SSH gives. As with git, a shell reads it."""

    def words(self, options: Sequence[str], remote: Sequence[str] = ()) -> list[str]:
        """Return the command that runs `remote` on the account, whatever its login shell is."""
        port = ["-p", str(self.host.port)] if self.host.port else []
        arguments = [*_FOR_A_COMMAND, *port, *options, "--", self.host.destination]
        if remote:
            arguments.append(shlex.join(remote))
        if sys.platform == "win32":
            return [
                *(word.strip('"') for word in shlex.split(self.command, posix=False)),
                *arguments,
            ]
        # Without `exec`, the shell would stay, and take the signals that are meant for ssh.
        return ["/bin/sh", "-c", f'exec env {self.command} "$@"', "ssh", *arguments]

    def configuration(self, **arguments: Any) -> dict[str, str]:
        """Return the options that apply to this host. `arguments` are those of `subprocess.run`."""
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):  # The login will say why.
            command, quiet = self.words(["-G"]), subprocess.DEVNULL
            done = subprocess.run(
                command, stdin=quiet, capture_output=True, timeout=30, check=False, **arguments
            )
            lines = (line.partition(" ") for line in os.fsdecode(done.stdout).splitlines())
            return {name: value for name, _, value in lines if value != "none"}
        return {}

    def explain(self, code: int | None, errors: str) -> str:
        """Return why a command has failed, and the fix if it is known. `errors` is its stderr."""
        lines = [line.strip() for line in errors.splitlines() if line.strip()]
        said = one_line(lines[-1], 500).rstrip(".") if lines else f"exit status {code}"
        if no_room := _NO_ROOM.search(errors):
            return f"The disk of its home folder is full ({no_room[0]}). Make room there."
        if code == 127 and said.startswith("env: "):
            return (
                f"There is no command {self.command!r} here. Install OpenSSH, or set JOBYARD_SSH."
            )
        if code not in (_FAILED, None):
            return f"{said.removeprefix('jobyard: ')}."
        host = self.host.destination + (f" -p {self.host.port}" if self.host.port else "")
        fixes = (fix for signs, fix in _FIXES.items() if re.search(signs, errors))
        fix = next(fixes, "Check that `ssh {host}` works.").replace("{host}", host)
        return f"ssh says: {said.removeprefix('ssh: ')}. {fix}"
