"""Looks at an account, and installs this build of Jobyard under its home."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.local.nodes.account import Account, NodeError
from tasks_pkg.local.nodes.build import Build
from tasks_pkg.local.nodes.on_node.folder import FINISHED, LIBRARY, WHEEL_FOLDER, NodeFolder
from tasks_pkg.local.nodes.parcel import PYTHON, PYTHON_VERSION, Parcel, Platform
from tasks_pkg.model.values.units import MB, show_size

_ROOM_FOR_JOBYARD = 400 * MB
_ROOM_FOR_PYTHON = 300 * MB

_UNPACK = (
    'umask 077 && rm -rf "$1" && mkdir -p "$1" && cd "$1" && tar -xzof - && '
    f'if [ -d {PYTHON} ]; then rm -rf "$2" && mv {PYTHON} "$2"; fi'
)


class Survey(NamedTuple):
    """What an account has."""

    folder: NodeFolder
    platform: Platform
    free: int | None
    python: str | None
    is_installed: bool
    """Whether it has this build, in working order."""


def survey(account: Account, folder_name: str, build: Build) -> Survey:
    facts = account.run_script("survey.sh", folder_name, PYTHON_VERSION, build.name, timeout=180)
    if not facts.get("folder", "").startswith("/"):
        raise NodeError(
            "Its login does not run the command that ssh is given. Look for a ForceCommand, or an "
            "`exec` in its shell's startup files."
        )
    if facts["system"] != "Linux":
        raise NodeError(f"A node needs Linux, and this one has {facts['system']}.")
    return Survey(
        NodeFolder(facts["folder"]),
        Platform(facts["machine"], facts["glibc"]),
        1024 * int(facts["free_kb"]) if facts["free_kb"].isdecimal() else None,
        facts.get("python"),
        "is_installed" in facts,
    )


def require_room(found: Survey) -> None:
    needed = _ROOM_FOR_JOBYARD + (0 if found.python else _ROOM_FOR_PYTHON)
    if not found.is_installed and found.free is not None and found.free < needed:
        raise NodeError(
            f"The disk of its home folder is too full. It has {show_size(found.free)} free, and "
            f"Jobyard needs {show_size(needed)}. Make room, or make {found.folder.path.parent} a "
            "link to a folder on another disk."
        )


def install(account: Account, found: Survey, build: Build, say: Callable[[str], None]) -> None:
    """Install this build on the node, beside any other that it has."""
    folder = found.folder
    prefix = folder.builds / build.name
    if found.is_installed:
        account.run(["touch", str(prefix / FINISHED)])
        return
    own_python = folder.fetched_python(PYTHON_VERSION)
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as packed:
        parcel = Parcel(Path(scratch), found.platform)
        parcel.add_jobyard(build)
        parcel.add_uv()
        if not found.python:
            say(f"It has no Python {PYTHON_VERSION}. Fetching conda-forge's.")
            parcel.add_python(str(own_python))
        parcel.pack(packed)
        say(f"Sending {show_size(packed.tell())}.")
        packed.seek(0)
        account.run(["sh", "-c", _UNPACK, "sh", str(folder.incoming), str(own_python)], packed)
    say(f"Installing Jobyard and its packages in {folder.path}.")
    paths = f"{folder.incoming / WHEEL_FOLDER / build.wheel_name}:{folder.incoming / LIBRARY}"
    python = found.python or f"{own_python}/bin/python"
    command = [python, "-P", "-S", "-m", "tasks_pkg.local.nodes.on_node.install"]
    account.run(["env", f"PYTHONPATH={paths}", *command, str(folder.path), build.name])


def undo_upgrade(account: Account, found: Survey, build: Build) -> None:
    """Delete what an install has left beside the build that the node goes on using."""
    if not found.is_installed:
        folder = found.folder
        account.run(["rm", "-rf", str(folder.incoming), str(folder.builds / build.name)])


def clear(account: Account, folder: str) -> bool:
    """Delete all that `add` has put on an account, and return whether its folder has gone."""
    return "left" not in account.run_script("clear.sh", folder, timeout=1800)
