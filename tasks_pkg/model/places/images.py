"""Tells the kinds of container image apart by their names, and knows what can run each."""

from collections.abc import Collection

APPTAINER, PODMAN = "apptainer", "podman"
RUNTIMES = APPTAINER, PODMAN

ARCHIVES = "docker-archive:", "oci-archive:"
SUFFIXES = ".sif", ".simg"


def path_of(image: str) -> str | None:
    """Return the path of an image that is a file or a folder, or None for one of a registry."""
    path = image.partition(":")[2] if image.startswith(ARCHIVES) else image
    return path if path.startswith("/") else None


def only_runtime_of(image: str) -> str | None:
    """Return the one runtime that can run an image, or None if both can."""
    if image.endswith(SUFFIXES) or image.startswith(("library://", "oras://")):
        return APPTAINER
    return PODMAN if image.startswith("localhost/") else None


def name_runtimes(requires: Collection[str]) -> str:
    """Name the runtimes that can run a job with an image and these required capabilities."""
    runtimes = [name for name in RUNTIMES if name in requires] or RUNTIMES
    return " or ".join(map(str.capitalize, runtimes))
