"""Is where Hydra looks for the launcher `hydra/launcher=jobyard`.

Hydra imports this whenever any application starts, so the launcher itself is imported only on use.
"""

from collections.abc import Sequence
from typing import Any

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from tasks_pkg.integrations.hydra.config import register_config

register_config()


class JobyardLauncher(Launcher):
    def __init__(self, **settings: Any) -> None:
        self._settings = settings

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        from tasks_pkg.integrations.hydra.sweep import Sweep

        self._sweep = Sweep(self._settings, hydra_context, task_function, config)

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        return self._sweep.launch(job_overrides, initial_job_idx)
