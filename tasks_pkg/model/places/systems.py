"""Says which system this is. A pool runs on Linux, and a client also on macOS and Windows."""

import sys

from tasks_pkg.model.errors import InvalidInput

IS_LINUX = sys.platform == "linux"
IS_WINDOWS = sys.platform == "win32"

_NAME = {"darwin": "macOS", "win32": "Windows"}.get(sys.platform, sys.platform)
_USE_ANOTHER_MACHINE = (
    "Run it on a Linux machine, and reach that machine's pool with JOBYARD_URL=ssh://host."
)


def require_linux(what: str, fix: str = _USE_ANOTHER_MACHINE) -> None:
    """Raise `InvalidInput` on any other system. `what` is the subject of the error's sentence."""
    if not IS_LINUX:
        raise InvalidInput(f"{what} needs Linux, and this is {_NAME}. {fix}")


def require_linux_without_address() -> None:
    """Refuse to use the embedded pool on a system where it cannot run."""
    require_linux(
        "No address is set. A pool on this machine",
        "Set JOBYARD_URL=ssh://host to use the pool of a Linux machine.",
    )
