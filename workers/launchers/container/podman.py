"""Implements `Runtime` with Podman."""

import contextlib
import glob
import os
import secrets
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

from tasks_pkg.environments.images import find_digest, podman_id
from tasks_pkg.files.locks import is_locked, locked
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.places import images
from workers.environments.builder import Builder
from workers.launchers.container.runtime import Container, HostCommand, check_fetched, mount_flags

_LIKE_THE_HOST = [
    "--network=host",  # The supervisor's socket is in the host's network namespace.
    "--volume=/dev/shm:/dev/shm",  # Podman's own is too small for PyTorch's loaders.
    "--pid=host",  # A namespace's first process would ignore SIGTERM.
    "--user=0:0",  # Without root, this is the worker's own user.
    "--security-opt=label=disable",
]
_READ_BY_PODMAN = ("PATH", "HOME", "TMPDIR", "XDG_", "LD_", "CONTAINER", "_CONTAINER", "PWD")
_REMOVAL_TIMEOUT = 60


class Podman:
    """Runs an image from Podman's own store, or a folder as the root filesystem."""

    def __init__(self, program: str, home: Path) -> None:
        self._command = [program, "--log-level=error"]
        if not os.path.isdir("/run/systemd/system"):
            self._command += ["--cgroup-manager=cgroupfs"]
        self._home = home
        self._running = home / "containers" / socket.gethostname()
        """Each container has a file here, which is locked while its attempt lasts."""
        self._loaded: dict[str | None, str] = {}
        """The id of each archive that has been loaded, by the archive's digest."""

    def digest(self, image: str) -> str | None:
        return find_digest(image, self._home)

    @contextlib.contextmanager
    def fetch(self, image: str, builder: Builder) -> Iterator[str]:
        if os.path.isdir(image):
            yield image
        elif image.startswith("/"):
            raise JobyardError(f"Podman cannot run the file {image}. Install Apptainer there.")
        elif images.path_of(image):
            digest = self.digest(image)
            if not (digest in self._loaded and podman_id(self._loaded[digest])):
                self._loaded[digest] = self._pull(image, builder)
            yield self._loaded[digest]
        else:
            name = image.removeprefix("docker://")
            yield podman_id(name) or self._pull(f"docker://{name}", builder)

    @contextlib.contextmanager
    def command(self, container: Container) -> Iterator[HostCommand]:
        name = f"jobyard-{secrets.token_hex(8)}"
        argv = [*self._command, "run", "--rm", "--interactive", "--name", name, *_LIKE_THE_HOST]
        argv += ["--log-driver=none", "--pull=never", "--entrypoint=", "--workdir", container.cwd]
        if container.has_gpus or (container.may_get_gpus and _knows_gpus()):
            argv.append("--device=nvidia.com/gpu=all")
        flags, copied = _variable_flags(container)
        argv += [*flags, *mount_flags(container.mounts)]
        # With an overlay, neither Podman nor the job changes the folder.
        argv += (
            ["--rootfs", f"{container.image}:O"]
            if os.path.isdir(container.image)
            else [container.image]
        )
        self._running.mkdir(parents=True, exist_ok=True)
        with locked(self._running / name):
            try:
                yield HostCommand([*argv, *container.argv], copied)
            finally:
                self._remove(name)

    def clean_up(self) -> None:
        for path in self._running.glob("*"):
            if not is_locked(path):
                self._remove(path.name)

    def _pull(self, source: str, builder: Builder) -> str:
        builder.begin()
        builder.note(f"Fetching the image {source}.")
        finished = builder.run([*self._command, "pull", source], {})
        check_fetched(finished, source)
        return finished.output.split()[-1]

    def _remove(self, name: str) -> None:
        """Remove a container, which Podman has done itself unless it was killed."""
        command = [*self._command, "rm", "--force", "--ignore", "--time=0", name]
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            subprocess.run(command, capture_output=True, timeout=_REMOVAL_TIMEOUT, check=True)
            (self._running / name).unlink()


def _variable_flags(container: Container) -> tuple[list[str], dict[str, str]]:
    """Return the flags that give a container its variables, and those that Podman must be given.

    No value is on the command line. Most are copied from Podman's own environment. Those that
    would change what Podman does go in a file, which cannot hold several lines of one value.
    """
    copied, lines = {}, []
    for name, value in container.variables.items():
        if name.startswith(_READ_BY_PODMAN) and "\n" not in value:
            lines.append(f"{name}={value}\n")
        else:
            copied[name] = value
    (file := container.scratch / "variables").touch(0o600)
    file.write_bytes(os.fsencode("".join(lines)))
    return [f"--env-file={file}", *(f"--env={name}" for name in copied)], copied


def _knows_gpus() -> bool:
    """Return whether NVIDIA's toolkit has described the GPUs to container runtimes."""
    return any(glob.glob(f"{folder}/cdi/nvidia*") for folder in ("/etc", "/var/run"))
