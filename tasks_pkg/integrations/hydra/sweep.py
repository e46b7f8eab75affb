"""Submits the runs that Hydra's sweeper asks for, and gives it back their outcomes."""

import functools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus, configure_log, setup_globals
from hydra.errors import CompactHydraException
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from tasks_pkg.client.batch import Batch
from tasks_pkg.client.job import Job
from tasks_pkg.client.named_dependencies import resolve_after
from tasks_pkg.client.pool import Pool
from tasks_pkg.client.pool_internals import connection_of, defaults_of
from tasks_pkg.integrations.hydra import in_job, script_jobs
from tasks_pkg.integrations.hydra.runs import Run
from tasks_pkg.model.errors import InvalidInput, JobFailed, JobStopped, JobyardError
from tasks_pkg.project.discovery import Project, find_project
from tasks_pkg.project.ignores import JOBYARDIGNORE

logger = logging.getLogger(__name__)

_CONFIG_FILES = ("*.yaml", "*/*.yaml", "*/*/*.yaml")
_OF_ANY_LOGIN = {"HOME", "USER", "PWD", "PATH"}


class Sweep:
    """Makes a batch of each group of runs. `settings` are those of `hydra.launcher`."""

    def __init__(
        self,
        settings: Mapping[str, Any],
        context: HydraContext,
        function: TaskFunction,
        config: DictConfig,
    ) -> None:
        self._options = {name: value for name, value in settings.items() if value is not None}
        self._detaches = self._options.pop("detach")
        self._downloads = self._options.pop("download")
        self._context = context
        self._function = function
        self._config = config
        self._is_script = script_jobs.is_script(config)

    def launch(self, overrides: Sequence[Sequence[str]], first_number: int) -> list[JobReturn]:
        setup_globals()
        configure_log(self._config.hydra.hydra_logging, self._config.hydra.verbose)
        runs = [
            Run(self._context, self._config, own, number)
            for number, own in enumerate(overrides, first_number)
        ]
        try:
            batch = self._submit(runs)
            if self._detaches:
                logger.info("Detached. To see how it goes: jobyard show %s", batch.id)
                return [run.returned(JobStatus.COMPLETED, None) for run in runs]
            _wait(batch)
            return [self._outcome(run, job) for run, job in zip(runs, batch, strict=True)]
        except JobyardError as error:
            raise CompactHydraException(f"jobyard: {error}") from None

    @functools.cached_property
    def _pool(self) -> Pool:
        pool, options = Pool(), dict(self._options)
        if "after" in options:
            after = options["after"]
            options["after"] = list(map(str, after if isinstance(after, list) else [after]))
        pool = pool.options(**resolve_after(pool, options))
        name = defaults_of(pool).name or self._config.hydra.job.name
        return pool.options(name=name, flags="hydra")

    @functools.cached_property
    def _project(self) -> Project:
        return find_project(for_command=self._is_script, in_place=False)

    def _submit(self, runs: Sequence[Run]) -> Batch:
        self._check()
        self._keep_results_out_of_snapshots()
        if self._is_script:
            jobs = script_jobs.ScriptJobs(self._config, connection_of(self._pool).settings.home)
            points = [jobs.point(run, self._shared_folder(run)) for run in runs]
            return self._pool_for_script(runs).submit_batch(jobs.command(), points)
        # There is no script to run again. The pickles have the time in them, so none is cached.
        function = functools.partial(
            in_job.run_function, self._function, self._context, Singleton.get_state()
        )
        calls = [
            {
                "config": run.config_in(str(self._shared_folder(run) or in_job.OUTPUT_FOLDER)),
                "overrides": run.overrides,
            }
            for run in runs
        ]
        return self._pool.options(cache=False).submit_batch(function, calls)

    def _pool_for_script(self, runs: Sequence[Run]) -> Pool:
        """Add what the jobs need from outside the project, to compose their configs as we do."""
        options = defaults_of(self._pool)
        copied = {name for run in runs for name in run.config.hydra.job.env_copy}
        self._warn_of_variables(runs, passed={*copied, *options.env, *options.secrets})
        return self._pool.options(
            inputs=[*options.inputs, *self._configs_outside(runs)],
            env=dict.fromkeys(sorted(copied.difference(options.secrets))) | options.env,
        )

    def _configs_outside(self, runs: Sequence[Run]) -> list[Path]:
        """Return the config folders that are outside the project, and the files linked there."""
        outside: set[Path] = set()
        for folder in map(Path, {folder for run in runs for folder in run.config_folders()}):
            if not self._is_inside(folder):
                outside.update(filter(Path.exists, [folder]))
                continue
            # Only config files are named, because the folder may also have a link to a data set.
            files = (path for pattern in _CONFIG_FILES for path in folder.glob(pattern))
            outside.update(file.resolve() for file in files if not self._is_inside(file))
        return sorted(outside)

    def _warn_of_variables(self, runs: Sequence[Run], passed: set[str]) -> None:
        read = {name for run in runs for name in run.variables_read()}
        # Those that the script has set itself are not among these, and it will set them again.
        exported = psutil.Process().environ().keys() - _OF_ANY_LOGIN
        for name in sorted((read & exported) - passed):
            connection_of(self._pool).say_once(
                f"The config reads ${name}, and the jobs will not get your value. To pass it on, "
                f"add hydra.job.env_copy=[{name}] or hydra.launcher.secrets=[{name}]."
            )

    def _check(self) -> None:
        if self._detaches and not self._config.hydra.sweeper["_target_"].endswith(".BasicSweeper"):
            raise InvalidInput(
                "This sweeper needs each job's result, so it cannot detach. "
                "Drop hydra.launcher.detach, and keep the command running."
            )
        if Path(in_job.OUTPUT_FOLDER).exists():
            raise InvalidInput(
                f"Each job writes to its own {in_job.OUTPUT_FOLDER}, and would find this folder's "
                "there. Move or rename it."
            )

    def _keep_results_out_of_snapshots(self) -> None:
        """Mark the sweep's folder, or each later job would be sent the checkpoints in it."""
        folder = Path(str(self._config.hydra.sweep.dir))
        marker = folder / JOBYARDIGNORE
        folder.mkdir(parents=True, exist_ok=True)
        # A folder with anything else in it may be the project's own.
        is_new = {path.name for path in folder.iterdir()} <= {"multirun.yaml"}
        if is_new and self._is_inside(folder):
            marker.write_text("*\n")

    def _shared_folder(self, run: Run) -> Path | None:
        """Return a run's folder if its job writes there itself, and not in its workspace."""
        in_place = defaults_of(self._pool).in_place
        return run.folder if in_place or not self._is_inside(run.folder) else None

    def _is_inside(self, folder: Path) -> bool:
        return self._project.relative(folder) is not None

    def _outcome(self, run: Run, job: Job) -> JobReturn:
        if self._downloads and not self._shared_folder(run):
            run.download_from(job)
        try:
            result = job.result()
        except (JobFailed, JobStopped) as error:
            return run.returned(JobStatus.FAILED, error)
        value = in_job.return_value_in(result) if self._is_script else result
        return run.returned(JobStatus.COMPLETED, value)


def _wait(batch: Batch) -> None:
    try:
        batch.wait()
    except KeyboardInterrupt:
        logger.info("Detached, and the jobs keep running. To stop them: jobyard stop %s", batch.id)
        raise SystemExit(130) from None
