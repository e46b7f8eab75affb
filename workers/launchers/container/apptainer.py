"""Implements `Runtime` with Apptainer, or with Singularity, which is its older name."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tasks_pkg.environments.images import find_digest, pinned_digest
from tasks_pkg.model.places import images
from workers.environments.builder import Builder
from workers.environments.folders import BuiltFolders
from workers.launchers.container.runtime import Container, HostCommand, check_fetched, mount_flags

_FILE = "image.sif"


class Apptainer:
    """Runs a file or a folder where it is. Other images are converted once, like environments."""

    def __init__(self, program: str, folders: BuiltFolders, home: Path) -> None:
        self._program = program
        self._prefix = os.path.basename(program).upper()
        self._folders = folders
        self._home = home

    def digest(self, image: str) -> str | None:
        if images.path_of(image) or pinned_digest(image):
            return find_digest(image, self._home)
        folder = self._folders.find(self._folder_for(image))
        return find_digest(str(folder / _FILE), self._home) if folder else None

    @contextlib.contextmanager
    def fetch(self, image: str, builder: Builder) -> Iterator[str]:
        if image.startswith("/"):
            yield image
            return
        convert = partial(self._convert, image, builder)
        with self._folders.use(self._folder_for(image), builder, convert) as folder:
            yield str(folder / _FILE)

    @contextlib.contextmanager
    def command(self, container: Container) -> Iterator[HostCommand]:
        argv = [self._program, "--quiet", "exec", "--cleanenv", "--no-eval", "--pwd", container.cwd]
        if os.geteuid() == 0:
            argv.append("--userns")  # Otherwise it wants every privilege, which root may not have.
        if container.has_gpus or container.may_get_gpus:
            argv.append("--nv")
        argv += [*mount_flags(container.mounts), container.image, *container.argv]
        variables = {
            f"{self._prefix}ENV_{name}": value for name, value in container.variables.items()
        }
        # Where it cannot mount an image, it unpacks it, and a kill would leave that behind.
        yield HostCommand(argv, variables | {f"{self._prefix}_TMPDIR": str(container.scratch)})

    def clean_up(self) -> None:
        """Apptainer keeps no record of a container."""

    def _folder_for(self, image: str) -> str:
        version = find_digest(image, self._home) if images.path_of(image) else image
        return f"image-{hashlib.sha256(str(version).encode()).hexdigest()[:16]}"

    def _convert(self, image: str, builder: Builder, folder: Path) -> None:
        builder.note(f"Fetching the image {image}.")
        folder.mkdir()
        source = image if "://" in image or images.path_of(image) else f"docker://{image}"
        variables = {
            f"{self._prefix}_CACHEDIR": str(self._folders.cache / "apptainer"),
            f"{self._prefix}_TMPDIR": str(folder),
        }
        command = [self._program, "build", str(folder / _FILE), source]
        check_fetched(builder.run(command, variables), image)
