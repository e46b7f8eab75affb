"""Chooses the launcher for each job. A new kind of launcher is made and chosen here."""

from tasks_pkg.model.spec import Spec
from tasks_pkg.settings import Settings
from workers.environments.folders import BuiltFolders
from workers.launchers.container.launcher import ContainerLauncher
from workers.launchers.host.launcher import HostLauncher
from workers.launchers.launcher import Launcher


class Launchers:
    """Holds a worker's launchers. `memory` is the node's capacity, which bounds what they keep."""

    def __init__(self, settings: Settings, slots: int, memory: int) -> None:
        self.built_folders = BuiltFolders(settings)
        self.host = HostLauncher(settings, self.built_folders, slots, memory)
        """Every other launcher relies on it, and so do the tools that build environments."""
        self._containers = ContainerLauncher(settings, self.host, self.built_folders)
        self.runtimes = tuple(self._containers.runtimes)
        """The names of the node's container runtimes."""

    def for_job(self, spec: Spec) -> Launcher:
        return self._containers if spec.options.image else self.host

    def trim(self) -> None:
        """Release whatever has been idle for too long."""
        self.host.trim()
        self._containers.trim()
