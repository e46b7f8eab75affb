"""Other machines, each a real sshd on loopback in namespaces of its own.

A machine has its own name, processes and /tmp, and one account that is not root. It sees neither
the repository, nor the tests' virtualenv, nor any test's folder but the `shared` one.
"""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.cluster import REPOSITORY
from tests.support.inside import until
from tests.support.nodes.proxy import Proxy
from tests.support.programs import accepts, free_port, program

HOME = "/home/ada"
_FOR_INDEXES = ("PIP_", "UV_", "SSL_", "CONDA_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")

_BOOT = """
set -e
hostname "$NAME"
keep=$(mktemp -d -p "$FOLDER")
mount -t tmpfs none "$keep"
count=0
for path in "$ACCOUNT" "$@"; do
  mkdir "$keep/$count"; mount --rbind "$path" "$keep/$count"; count=$((count + 1))
done
mount --rbind "$keep" /mnt
mount --bind "$FOLDER/passwd" /etc/passwd
for path in $HIDDEN; do [ ! -d "$path" ] || mount -t tmpfs none "$path"; done
for path in $NO_PYTHON; do mount --bind /dev/null "$path"; done
count=0
for path in HOME "$@"; do
  mkdir -p "$path"; mount --rbind "/mnt/$count" "$path"; count=$((count + 1))
done
[ -z "$DISK" ] || mount -t tmpfs -o "size=$DISK" none HOME
cd /
unshare --map-user=1000 --map-group=1000 "$SSHD" -D -e -f "$FOLDER/sshd_config" &
wait
""".replace("HOME", HOME)


class Network:
    """The machines of one test, with a key and an ssh configuration of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.shared = folder / "shared"
        self.shared.mkdir(parents=True)
        self.bin = program("sshd").parent
        self.key = self.new_key("key")
        self.config = folder / "config"
        self.config.touch()
        self.known_hosts = folder / "known_hosts"
        self.ssh = shlex.join([str(self.bin / "ssh"), "-F", str(self.config)])
        self._stack = contextlib.ExitStack()

    def new_key(self, name):
        path = self.folder / name
        command = [self.bin / "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path]
        subprocess.run(command, check=True)
        return path

    def machine(self, name, **details):
        return self._stack.enter_context(contextlib.closing(Machine(self, name, **details)))

    def name(self, alias, port, key=None, known_hosts=None, more=""):
        """Add a host to the configuration."""
        with open(self.config, "a") as file:
            file.write(
                f"Host {alias}\nHostName 127.0.0.1\nPort {port}\nUser ada\nIdentitiesOnly yes\n"
                f"IdentityFile {key or self.key}\nIdentityAgent none\nStrictHostKeyChecking ask\n"
                f"UserKnownHostsFile {known_hosts or self.known_hosts}\n{more}\n"
            )

    def close(self):
        self._stack.close()


class Machine:
    """`home` is the account's home as the test sees it, and `link` carries `ssh NAME`."""

    def __init__(
        self, network, name, *, home=None, has_python=True, disk="", settings="", sees=(), env=None
    ):
        self.name = name
        self.folder = network.folder / name
        self.home = home or self.folder / "home"
        self.port = free_port()
        self._network = network
        self._visible = [network.shared, network.bin.parent, self.folder, *sees]
        self._process = None
        self.folder.mkdir()
        self.home.mkdir(exist_ok=True)
        pythons = {os.path.realpath(path) for path in Path("/usr/bin").glob("python3*")}
        self._boot_variables = {
            "NAME": name,
            "FOLDER": str(self.folder),
            "ACCOUNT": str(self.home),
            "HIDDEN": f"{network.folder.parent} {sys.prefix} {REPOSITORY} /tmp /home",
            "NO_PYTHON": "" if has_python else " ".join(pythons),
            "DISK": disk,
            "SSHD": str(network.bin / "sshd"),
        }
        if has_python:
            self._visible.append(sys.base_prefix)
        self._configure(has_python, settings, env or {})
        self.link = Proxy(None, self.port)
        network.name(name, self.link.port)
        network.name(f"{name}-direct", self.port)
        self.boot()

    def boot(self):
        namespaces = ["unshare", "-rmu", "--pid", "--fork", "--kill-child", "--mount-proc"]
        with open(self.folder / "sshd.log", "ab") as log:
            self._process = subprocess.Popen(
                [*namespaces, "sh", "-c", _BOOT, "sh", *map(str, self._visible)],
                env={"PATH": f"{os.defpath}:/usr/sbin:/sbin", **self._boot_variables},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

        def is_up():
            assert self._process.poll() is None, (self.folder / "sshd.log").read_text()
            return accepts(self.port)

        until(is_up, what="sshd")

    def switch_off(self):
        """Kill all of its processes at once. Its /tmp is lost."""
        processes = self.processes()
        self._process.kill()
        self._process.wait()
        until(lambda: not any(map(_is_alive, processes)), what="the machine to be off")

    def processes(self):
        if self._process.poll() is not None:
            return []
        return list(filter(_is_alive, psutil.Process(self._process.pid).children(recursive=True)))

    def workers(self):
        found = []
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                if "celery" in process.cmdline() and "celery" not in process.parent().cmdline():
                    found.append(process)
        return found

    def kill_worker(self):
        [worker] = self.workers()
        worker.send_signal(signal.SIGKILL)

    def run(self, line):
        command = [*shlex.split(self._network.ssh), f"{self.name}-direct", line]
        return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)

    def close(self):
        self.link.close()
        self.switch_off()

    def _configure(self, has_python, settings, env):
        host_key = self._network.new_key(f"{self.name}/host_key")
        public = host_key.with_suffix(".pub").read_text()
        with open(self._network.known_hosts, "a") as file:
            file.write(f"[127.0.0.1]:* {public}")
        (self.folder / "authorized_keys").write_text(
            self._network.key.with_suffix(".pub").read_text()
        )
        (self.folder / "passwd").write_text(f"ada:x:1000:1000::{HOME}:/bin/sh\n")
        variables = {
            **{
                name: value
                for name, value in os.environ.items()
                if name.upper().startswith(_FOR_INDEXES)
            },
            "PATH": f"{sys.base_prefix}/bin:{os.defpath}" if has_python else os.defpath,
            **env,
        }
        assignments = " ".join(f'"{name}={value}"' for name, value in variables.items())
        (self.folder / "sshd_config").write_text(
            f"{settings}\nListenAddress 127.0.0.1:{self.port}\nHostKey {host_key}\nPidFile none\n"
            f"AuthorizedKeysFile {self.folder}/authorized_keys\nStrictModes no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\nPerSourcePenalties no\n"
            f"Subsystem sftp internal-sftp\nSetEnv {assignments}\n"
        )


def _is_alive(process):
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
