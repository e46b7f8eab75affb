"""Describes one run of a sweep as Hydra sees it, on the submitter's side."""

import contextlib
import copy
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from hydra import version
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from tasks_pkg.client.job import Job
from tasks_pkg.integrations.hydra.in_job import OUTPUT_FOLDER
from tasks_pkg.model.errors import NotFound


class Run:
    """Composes a run's config, and knows the folder that Hydra would give it on this machine."""

    def __init__(
        self, context: HydraContext, sweep: DictConfig, overrides: Sequence[str], number: int
    ) -> None:
        self.overrides = list(overrides)
        self.number = number
        self.config = config = context.config_loader.load_sweep_config(sweep, self.overrides)
        with open_dict(config):
            config.hydra.job.id, config.hydra.job.num = str(number), number
        # A folder's name may use ${hydra:...}, which reads the global config.
        outer = HydraConfig.instance().cfg
        HydraConfig.instance().set_config(config)
        self.folder = Path(str(config.hydra.sweep.dir), str(config.hydra.sweep.subdir)).absolute()
        HydraConfig.instance().cfg = outer

    def config_folders(self) -> list[str]:
        """Return the folders that its config may have been composed from."""
        sources = self.config.hydra.runtime.config_sources
        return [str(source.path) for source in sources if source.schema == "file"]

    def variables_read(self) -> set[str]:
        """Return the environment variables that its config reads."""
        return set(re.findall(r"\$\{oc\.env:\s*(\w+)", repr(OmegaConf.to_container(self.config))))

    def config_in(self, folder: str) -> DictConfig:
        """Return its config, with this output folder."""
        config = copy.deepcopy(self.config)
        with read_write(config.hydra):
            config.hydra.sweep.dir, config.hydra.sweep.subdir = folder, "."
        return config

    def download_from(self, job: Job) -> None:
        """Copy the files of a job's output folder to this run's folder."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch, contextlib.suppress(NotFound):
            copied = job.download(OUTPUT_FOLDER, scratch)
            shutil.copytree(copied, self.folder, copy_function=os.replace, dirs_exist_ok=True)

    def returned(self, status: JobStatus, value: object) -> JobReturn:
        """Return what Hydra's own launcher would, for a return value or an error."""
        hydra = self.config.hydra
        changes_folder = hydra.job.chdir
        if changes_folder is None:
            changes_folder = not version.base_at_least("1.2")
        task_keys = [str(key) for key in self.config if key != "hydra"]
        returned = JobReturn(
            overrides=list(hydra.overrides.task),
            cfg=OmegaConf.masked_copy(self.config, task_keys),
            hydra_cfg=OmegaConf.masked_copy(self.config, "hydra"),
            working_dir=str(self.folder if changes_folder else Path.cwd()),
            task_name=hydra.job.name,
            status=status,
        )
        returned.return_value = value
        return returned
