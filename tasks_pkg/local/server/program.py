"""Finds a Redis or Valkey server to run, and fetches one if the machine has none."""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from tasks_pkg.local.waiting import Wait
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.values.text import last_line, one_line
from tasks_pkg.model.values.units import show_duration
from tasks_pkg.store.connection.server import OLDEST_SERVER

SERVER_SETTINGS: Mapping[str, str] = {
    "save": "",
    "appendonly": "yes",
    # With "everysec" and a busy disk, Redis answers before it has written. Then even a killed
    # process, and not only a power failure, could lose a job that was accepted.
    "appendfsync": "always",
    "maxmemory-policy": "noeviction",
    # This keeps a job's record in the compact encoding. Redis 6.2 knows only this name for it.
    "hash-max-ziplist-value": "1024",
}
"""The settings that every pool's server needs. compose.yaml repeats them."""

_VALKEY_SPEC = "valkey-server >=9,<10"
_VERSION_TIMEOUT = 10
_FETCH_TIMEOUT = 600


def find_server(folder: Path, say: Callable[[str], None]) -> Path:
    """Return the path of a server program that is recent enough.

    One on PATH is preferred. Otherwise Valkey is fetched from conda-forge into `folder`, once.
    """
    for name in ("valkey-server", "redis-server"):
        program = shutil.which(name)
        if program and _is_recent(program):
            return Path(program).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    other_fetch = f"Waiting for another process that is fetching Valkey into {folder}."
    with Wait(say).for_lock(folder / "fetch.lock", lambda: other_fetch):
        if not (folder / "fetched").exists():
            say("No Redis or Valkey on PATH; fetching Valkey from conda-forge, once.")
            _fetch_valkey(folder)
            (folder / "fetched").touch()
    return folder / "valkey" / "bin" / "valkey-server"


def server_command(
    program: Path, data: Path, socket: Path, config: Path | None = None
) -> list[str]:
    """Return the command that starts a server with its files in the folder `data`.

    The server listens only on `socket`, unless the file `config` gives it a TCP address too.
    """
    command = [str(program)]
    command += [str(config)] if config else ["--port", "0"]
    local_settings = {"unixsocket": str(socket), "unixsocketperm": "700", "dir": str(data)}
    for name, value in {**local_settings, **SERVER_SETTINGS}.items():
        command += [f"--{name}", value]
    return command


def _is_recent(program: str) -> bool:
    """Return whether this server program runs, and has a version that Jobyard supports."""
    try:
        output = subprocess.run(
            [program, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_VERSION_TIMEOUT,
            check=False,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
    version = re.search(rb"v=(\d+)\.(\d+)", output)
    return version is not None and tuple(map(int, version.groups())) >= OLDEST_SERVER


def _fetch_valkey(folder: Path) -> None:
    """Install Valkey in `folder`.

    The download runs in its own process, because it needs an event loop and the caller may
    already be inside one, as a notebook is.
    """
    script = Path(__file__).with_name("fetch.py")
    command = [sys.executable, "-P", str(script), str(folder), "valkey", _VALKEY_SPEC]
    try:
        subprocess.run(command, capture_output=True, timeout=_FETCH_TIMEOUT, check=True)
        return
    except subprocess.TimeoutExpired:
        reason = f"it took over {show_duration(_FETCH_TIMEOUT)}"
    except subprocess.CalledProcessError as error:
        reason = one_line(last_line(error.stderr), 300) or f"code {error.returncode}"
    finally:
        shutil.rmtree(folder / "downloads", ignore_errors=True)
    raise JobyardError(
        f"Could not fetch Valkey ({reason}). Install valkey-server or redis-server 6.2 or "
        "newer on PATH, or set JOBYARD_URL to a running one."
    )
