"""Runs commands on a node's account, through the system's ssh and without any prompt."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import IO, Any

from tasks_pkg.local.nodes.records import Login
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.places.ssh_host import SshHost
from tasks_pkg.model.values.units import show_duration
from tasks_pkg.network.ssh import NO_PROMPTS, Ssh, connect_timeout
from tasks_pkg.settings import Settings

# The user's configuration may forward ports to this host, and we must open none.
_NO_FORWARDS = ("-o", "ClearAllForwardings=yes")
_FACT = "jobyard-fact: "


class NodeError(JobyardError):
    """A node cannot be reached or set up. The message has the cause and the fix."""


def current_login(settings: Settings) -> Login:
    return Login(settings.ssh, os.getcwd(), os.environ.get("SSH_AUTH_SOCK"))


class Account:
    """An SSH account, and the way in which the user logs in to it."""

    def __init__(self, host: SshHost, login: Login) -> None:
        self.ssh = Ssh(host, login.command)
        env = dict(os.environ)
        if login.agent and os.path.exists(login.agent):
            env["SSH_AUTH_SOCK"] = login.agent
        folder = login.folder if os.path.isdir(login.folder) else "/"
        self._place: dict[str, Any] = {"env": env, "cwd": folder}
        self._options = [*NO_PROMPTS, *connect_timeout(self.ssh.configuration(**self._place))]

    def start(
        self, options: Sequence[str], remote: Sequence[str], **arguments: Any
    ) -> "subprocess.Popen[bytes]":
        """Start ssh. `arguments` are those of `Popen`."""
        words = self.ssh.words([*self._options, *options], remote)
        return subprocess.Popen(words, bufsize=0, **self._place, **arguments)

    def start_alone(
        self, remote: Sequence[str], control_socket: Path | None = None, **arguments: Any
    ) -> "subprocess.Popen[bytes]":
        """Start ssh on a connection of its own, to which `control_socket` can add forwards.

        One that is shared with the user's terminal would end with that, and hide a refused key.
        """
        options = [*_NO_FORWARDS, "-o", "ControlPersist=no"]
        options += ["-o", "ControlMaster=yes", "-S", str(control_socket or "none")]
        return self.start(options, remote, **arguments)

    def run(
        self, remote: Sequence[str], source: IO[bytes] | None = None, timeout: float = 3600
    ) -> str:
        """Return what a command prints. Without a `source`, its input stays open while we wait."""
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            stdin = source or subprocess.PIPE
            with self.start_alone(remote, stdin=stdin, stdout=output, stderr=errors) as process:
                try:
                    process.wait(timeout)
                except subprocess.TimeoutExpired:
                    process.kill()
                    raise NodeError(
                        f"A command there has not ended in {show_duration(timeout)}. Check that "
                        "its home folder answers, and that its login does not wait for anything."
                    ) from None
            if process.returncode:
                raise self.failure(process.returncode, errors)
            output.seek(0)
            return output.read().decode(errors="replace")

    def run_script(self, name: str, *arguments: str, timeout: float) -> dict[str, str]:
        """Run one of the shell scripts in on_node, and return the facts that it has printed."""
        script = resources.files("tasks_pkg.local.nodes.on_node") / name
        with script.open("rb") as source:
            output = self.run(["sh", "-s", "--", *arguments], source, timeout)
        facts = (line.partition(_FACT)[2].partition("=") for line in output.splitlines())
        return {name: value for name, _, value in facts if name}

    def failure(self, code: int | None, errors: IO[bytes]) -> NodeError:
        errors.seek(0)
        return NodeError(self.ssh.explain(code, errors.read().decode(errors="replace")))
