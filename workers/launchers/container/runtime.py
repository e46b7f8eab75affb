"""Defines what the launcher of containers needs from Apptainer and from Podman."""

import csv
import io
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from tasks_pkg.model.values.text import last_line, one_line
from workers.environments.builder import Builder, BuildFailed, Finished


@dataclass(frozen=True)
class Container:
    """Describes one run of a command in an image."""

    image: str
    """The image, as `Runtime.fetch` has given it."""
    argv: Sequence[str]
    scratch: Path
    """A folder for the runtime's own files, which goes with the attempt."""
    cwd: str = "/"
    variables: Mapping[str, str] = field(default_factory=dict)
    mounts: Mapping[str, bool] = field(default_factory=dict)
    """The host's paths that it sees at the same place, and whether it may write to each."""
    has_gpus: bool = False
    may_get_gpus: bool = False
    """Whether the node has GPUs, which a stage may ask for later."""


class HostCommand(NamedTuple):
    """The command that runs a container, with the variables that the runtime needs for it."""

    argv: list[str]
    variables: dict[str, str]


class Runtime(Protocol):
    """Fetches and runs images. All of a worker's slots share one instance."""

    def digest(self, image: str) -> str | None:
        """Return an image's digest, or None if the node does not have the image."""

    def fetch(self, image: str, builder: Builder) -> AbstractContextManager[str]:
        """Make sure that the node has an image, and give the path or id by which to run it."""

    def command(self, container: Container) -> AbstractContextManager[HostCommand]:
        """Give the command for a container. When the context ends, nothing of that is left."""

    def clean_up(self) -> None:
        """Remove the containers that a killed worker has left."""


def mount_flags(mounts: Mapping[str, bool]) -> list[str]:
    """Return the flags for some mounts. Both runtimes read them as CSV, so any path will do."""
    flags = []
    for path, is_writable in sorted(mounts.items()):
        fields = ["type=bind", f"source={path}", f"destination={path}"]
        row = io.StringIO()
        csv.writer(row, lineterminator="").writerow(fields if is_writable else [*fields, "ro"])
        flags += ["--mount", row.getvalue()]
    return flags


def check_fetched(finished: Finished, image: str) -> None:
    if finished.code:
        error = one_line(last_line(finished.output), 400)
        raise BuildFailed(f"The image {image} could not be fetched: {error}")
