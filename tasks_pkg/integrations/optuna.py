"""Runs the trials of an Optuna study as jobs."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from optuna import Study, Trial, TrialPruned
from optuna.distributions import BaseDistribution
from optuna.trial import TrialState

from tasks_pkg.client.console import say
from tasks_pkg.client.job import Job
from tasks_pkg.client.pool import Pool, Target
from tasks_pkg.model.errors import InvalidInput, JobNotFound, JobyardError, NotFound, suggest
from tasks_pkg.model.options import named
from tasks_pkg.model.shards import whole
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.to_json import describe
from tasks_pkg.scheduling.explain import explain_end
from tasks_pkg.service.results import error_of

__all__ = ["optimize"]

Space = Mapping[str, Any] | Callable[[Trial], Mapping[str, Any]]


def optimize(
    study: Study,
    target: Target,
    space: Space,
    n_trials: int,
    *,
    metric: str | Sequence[str] = "result",
    parallel: int | None = None,
    pool: Pool | None = None,
) -> list[Job]:
    """Run `n_trials` jobs of a function or a command, `parallel` at a time, and return them.

    `space` maps parameters to distributions or to fixed values, or is a function from a trial to
    the parameters. The last value of `metric` is a trial's value, and its curve feeds the pruner.
    """
    metrics = [metric] if isinstance(metric, str) else list(metric)
    if len(metrics) != len(study.directions):
        raise InvalidInput(
            f"The study has {len(study.directions)} objectives. Name so many metrics."
        )
    if isinstance(space, Mapping) and not any(
        isinstance(each, BaseDistribution) for each in space.values()
    ):
        say("The space has no distribution of Optuna's, so every trial is the same.")
    pool = (pool or Pool()).options(draft=False)
    n_trials = whole(n_trials, "n_trials", 0)
    most = None if parallel is None else whole(parallel, "parallel", 1)
    jobs: list[Job] = []
    runs: list[_Run] = []
    try:
        while runs or len(jobs) < n_trials:
            while len(jobs) < n_trials and len(runs) < (most or pool._slots() or 1):
                runs.append(_Run(study, pool, target, space, metrics))
                jobs.append(runs[-1].job)
            for _ in pool.connection.changes([each.job.id for each in runs], None):
                if ended := [each for each in runs if each.has_ended()]:
                    if any(each.was_the_last for each in ended):
                        n_trials = len(jobs)
                    runs = [each for each in runs if each not in ended]
                    break
    finally:
        # Nobody would be left to tell the study of them.
        for each in runs:
            each.tell(TrialState.FAIL)
            with contextlib.suppress(JobyardError):
                each.job.stop()
    return jobs


class _Run:
    def __init__(
        self, study: Study, pool: Pool, target: Target, space: Space, metrics: list[str]
    ) -> None:
        self._study, self._metrics = study, metrics
        self._store = pool.connection.patient_store()
        self._is_told, self._step, self.was_the_last = False, -1, False
        fixed = {} if callable(space) else named(space, "space")
        drawn = {name: each for name, each in fixed.items() if isinstance(each, BaseDistribution)}
        self._trial = study.ask(drawn)
        try:
            params = space(self._trial) if callable(space) else fixed | self._trial.params
            if not isinstance(params, Mapping):
                raise InvalidInput(f"space returned {describe(params)}. Return the parameters.")
            self.job = (
                pool.submit(target, **params) if callable(target) else pool.run(target, params)
            )
        except BaseException:
            self.tell(TrialState.FAIL)
            raise
        self._trial.set_user_attr("job", self.job.id)

    def has_ended(self) -> bool:
        """Tell the study what is new."""
        try:
            record = self._store.records.get(self.job.id)
            status = record.state.status
            if not self._is_told and self._should_prune() and not status.final:
                self.tell(TrialState.PRUNED)
                self.job.stop()
        except JobNotFound:
            self.tell(TrialState.FAIL)
            return True
        if status is Status.COMPLETED and not self._is_told:
            for name in self._metrics:
                if name not in record.curves:
                    raise NotFound(
                        f"Job {self.job.id} has no metric={name!r}. {suggest(name, record.curves)}"
                    )
            self.tell(None, [record.curves[name].last for name in self._metrics])
        elif status is Status.FAILED and isinstance(
            error_of(self.job._connection, record).__cause__, TrialPruned
        ):
            self.tell(TrialState.PRUNED)
        elif status.final and not self._is_told:
            say(f"Trial {self._trial.number}, job {self.job.id}: {explain_end(record)}")
            self.tell(TrialState.FAIL)
        return status.final

    def tell(self, state: TrialState | None, values: list[float] | None = None) -> None:
        if not self._is_told:
            self._is_told = True
            try:
                self._study.tell(self._trial, values, state)
            except RuntimeError as error:
                # How a sampler that has run out of points fails to stop a loop of ours.
                if "Study.stop" not in str(error):
                    raise
                self.was_the_last = True

    def _should_prune(self) -> bool:
        """Optuna prunes for one objective alone, and takes each whole step once."""
        is_hopeless = False
        for step, value in self.job.history(self._metrics[0]) if len(self._metrics) == 1 else ():
            if math.floor(step) > self._step:
                self._step = math.floor(step)
                self._trial.report(value, self._step)
                is_hopeless = is_hopeless or self._trial.should_prune()
        return is_hopeless
