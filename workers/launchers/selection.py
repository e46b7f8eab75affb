"""Chooses the launcher for each job. A new kind of launcher is made and chosen here."""

from tasks_pkg.model.spec import Spec
from tasks_pkg.settings import Settings
from workers.launchers.host.launcher import HostLauncher
from workers.launchers.launcher import Launcher


class Launchers:
    """Holds a worker's launchers. `memory` is the node's capacity, which bounds what they keep."""

    def __init__(self, settings: Settings, slots: int, memory: int) -> None:
        self._host = HostLauncher(settings, slots, memory)
        self._all: tuple[Launcher, ...] = (self._host,)

    def for_job(self, spec: Spec) -> Launcher:
        """Return the launcher that runs this job. Every job runs on the host."""
        return self._host

    def problem(self) -> str | None:
        """Return why the node can start no job, or None. Every launcher relies on the host's."""
        return self._host.problem()

    def trim(self) -> None:
        for launcher in self._all:
            launcher.trim()

    def close(self) -> None:
        for launcher in self._all:
            launcher.close()
