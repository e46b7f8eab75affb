"""Stands in for the user's systemd, and for the cgroup that a test runs in."""

import os

from tasks_pkg.local.control import scope

USER = "user.slice/user-1000.slice"
TMUX_PANE = f"{USER}/user@1000.service/app.slice/tmux-spawn-1.scope"

# Like the real one with --scope, it becomes the command. The variable marks the new scope.
_SYSTEMD_RUN = """#!/bin/sh
case "$*" in *{refused}*) exit 1;; esac
while [ "$1" != -- ]; do export STAND_IN_SCOPE="$STAND_IN_SCOPE $1"; shift; done
shift
exec "$@"
"""


def pretend_systemd(folder, monkeypatch, cgroup, refused="--no-such-flag"):
    """Put the test in a cgroup, with a systemd-run that fails on a word. Return the cgroup."""
    (folder / cgroup).mkdir(parents=True)
    (folder / cgroup / "memory.max").write_text("max\n")
    (folder / "cgroup").write_text(f"0::/{cgroup}\n")
    (folder / "systemd-run").write_text(_SYSTEMD_RUN.format(refused=refused))
    (folder / "systemd-run").chmod(0o755)
    monkeypatch.setattr(scope, "_OWN_CGROUP", folder / "cgroup")
    monkeypatch.setattr(scope, "_CGROUPS", folder)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return folder / cgroup
