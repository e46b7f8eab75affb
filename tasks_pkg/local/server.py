"""Finds a Redis or Valkey server to run, and fetches one if the machine has none."""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from tasks_pkg.local.locks import locked
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.values.text import one_line
from tasks_pkg.store.connection.server import OLDEST_SERVER

_VALKEY_SPEC = "valkey-server >=9,<10"


def find_server(folder: Path, say: Callable[[str], None]) -> Path:
    """One from PATH, else conda-forge's Valkey, which is fetched into `folder` once."""
    for name in ("valkey-server", "redis-server"):
        if (found := shutil.which(name)) and _is_recent(found):
            return Path(found).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / "fetch.lock"):
        if not (folder / "fetched").exists():
            say("No Redis or Valkey on PATH; fetching Valkey from conda-forge, once.")
            _fetch(folder)
            (folder / "fetched").touch()
    return folder / "valkey" / "bin" / "valkey-server"


def server_command(
    program: Path, data: Path, socket: Path, config: Path | None = None
) -> list[str]:
    """Without a `config` file to say otherwise, it listens on the socket alone."""
    options = {
        "unixsocket": socket,
        "unixsocketperm": 700,
        "dir": data,
        "save": "",
        "appendonly": "yes",
        # Under "everysec" a busy disk lets Redis answer before it has written, so that even a
        # killed process could lose an accepted job.
        "appendfsync": "always",
        "maxmemory-policy": "noeviction",
        # A job's record then stays in the compact encoding. Redis 6.2 knows only this name.
        "hash-max-ziplist-value": 1024,
    }
    return [
        str(program),
        *([str(config)] if config else ["--port", "0"]),
        *(word for name, value in options.items() for word in (f"--{name}", str(value))),
    ]


def _is_recent(program: str) -> bool:
    try:
        said = subprocess.run([program, "--version"], capture_output=True, check=False).stdout
    except OSError:
        return False
    version = re.search(rb"v=(\d+)\.(\d+)", said)
    return version is not None and tuple(map(int, version.groups())) >= OLDEST_SERVER


def _fetch(folder: Path) -> None:
    """In a process apart: the caller may be inside an event loop, as a notebook is."""
    done = subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name("fetch.py"), folder, "valkey", _VALKEY_SPEC],
        capture_output=True,
        text=True,
        check=False,
    )
    shutil.rmtree(folder / "downloads", ignore_errors=True)
    if done.returncode:
        said = one_line(done.stderr.strip().rpartition("\n")[2], 300) or f"code {done.returncode}"
        raise JobyardError(
            f"Could not fetch Valkey ({said}). Install valkey-server or redis-server 6.2 or newer "
            "on PATH, or set JOBYARD_URL to a running one."
        )
