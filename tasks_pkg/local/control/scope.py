"""Starts the daemon outside the systemd scope of the user's terminal, where that is safe.

Desktops and tmux give each terminal a scope. By default systemd stops a whole scope when the kernel
kills one of its processes for lack of memory, so one job could end the pool and the terminal.
"""

import contextlib
import re
import subprocess
from pathlib import Path

_OWN_CGROUP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
_USER_SCOPE = re.compile(r"^0::/(.*/user@\d+\.service/(?:.*/)?[^/\n]+\.scope)$", re.MULTILINE)
_LIMIT_FILES = ("memory.max", "memory.high", "cpu.max")
_TRIAL_TIMEOUT = 5


def own_scope_prefix(inherited_fd: int) -> list[str]:
    """Return the words that run a command in a scope of its own, or none if it should stay.

    The words are tried first, with a command that checks that it has inherited the descriptor.
    """
    if (scope := _terminal_scope()) is None:
        return []
    words = ["systemd-run", "--user", "--scope", "--quiet", "--description=Jobyard's pool"]
    if scope.parent.suffix == ".slice":
        words.append(f"--slice={scope.parent.name}")  # The slice's limits still apply.
    # An older systemd refuses this property for a scope, and does not stop scopes for this cause.
    for prefix in ([*words, "--property=OOMPolicy=continue", "--"], [*words, "--"]):
        try:
            trial = subprocess.run(
                [*prefix, "test", "-e", f"/proc/self/fd/{inherited_fd}"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                pass_fds=[inherited_fd],
                timeout=_TRIAL_TIMEOUT,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired):
            break
        if trial.returncode == 0:
            return prefix
    return []


def _terminal_scope() -> Path | None:
    """Return this process's cgroup, if it is a scope of the user's own systemd and has no limits.

    A login session, a service, a container or a batch system's job is never left. Its owner means
    to hold us, and the user's systemd may end at logout while a session's processes go on.
    """
    with contextlib.suppress(OSError):
        if match := _USER_SCOPE.search(_OWN_CGROUP.read_text()):
            scope = _CGROUPS / match[1]
            limits = [scope / name for name in _LIMIT_FILES if (scope / name).exists()]
            if all(limit.read_text().startswith("max") for limit in limits):
                return scope
    return None
