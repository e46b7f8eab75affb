"""Finds out why the embedded pool does not work, from its folder and without its server."""

import errno
import os
import socket
import tempfile
from pathlib import Path

from tasks_pkg.local.layout import Layout
from tasks_pkg.local.server.repair import advise_on_damage
from tasks_pkg.model.values.text import printable
from tasks_pkg.model.values.units import KB

_LOG_TAIL_LINES = 4
_LEAST_ROOM = 256 * KB


def disk_problem(layout: Layout) -> str | None:
    """Say that the pool's disk is full, if it is. A write tells, since free space hides a quota."""
    try:
        with tempfile.TemporaryFile(dir=layout.folder) as file:
            os.posix_fallocate(file.fileno(), 0, _LEAST_ROOM)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return (
                f"The disk of {layout.folder} is full ({error.strerror}), so the pool's Redis "
                "cannot run. Make room there, but leave its append-only file, which has the jobs."
            )
    return None


def other_host(layout: Layout) -> str | None:
    """Return the name of the machine that last started the pool, unless it is this one."""
    host = layout.read_host()
    return None if host == socket.gethostname() else host


def describe_absent_daemon(layout: Layout) -> str:
    """Say who may hold the pool's lock, when its daemon is not among this machine's processes."""
    own_pool = "For a pool on this machine, set JOBYARD_HOME to a folder of its own."
    if host := other_host(layout):
        return (
            f"The pool in {layout.folder} runs on {host}, which shares that folder. Run this "
            f"command on {host}. {own_pool}"
        )
    return (
        f"Something holds {layout.alive_lock}, but the pool's daemon is not among the processes "
        f"here. If another machine or a container shares that folder, run this command there. "
        f"{own_pool}"
    )


def describe_silence(layout: Layout) -> str:
    """Say that the server of a pool that is up does not answer, and what is known of why."""
    troubles = " ".join(trouble.text for trouble in layout.read_troubles())
    fix = troubles or "Run `jobyard down` and try again."
    text = f"The pool in {layout.folder} is up, but its Redis does not answer."
    return f"{text} {fix}{log_tails(layout)}"


def describe_failed_start(layout: Layout) -> str:
    """Say why the pool did not start, with the fix if it is known, and the ends of its logs."""
    text = f"The pool in {layout.folder} did not start."
    if problem := disk_problem(layout):
        return f"{text} {problem}"
    # The server's last words name its repair tool, but not where that or the file is.
    if "-check-aof" in "".join(_last_lines(layout.log("redis"))[-1:]):
        text += " " + advise_on_damage(
            layout.folder, Path(layout.read_options().server or "redis-server")
        )
    return text + log_tails(layout)


def log_tails(layout: Layout) -> str:
    """Return the last lines of each of the pool's logs, to end an error message with."""
    service_logs = [layout.log(name) for name in ("redis", "worker", "monitor", "http")]
    text = ""
    for log in (layout.daemon_log, *service_logs):
        if lines := _last_lines(log):
            text += f"\n{log} ends:\n  " + "\n  ".join(lines)
    return printable(text)


def _last_lines(log: Path) -> list[str]:
    if not log.is_file():
        return []
    return log.read_text(errors="replace").splitlines()[-_LOG_TAIL_LINES:]
