"""Runs the trials of an Optuna study as jobs."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from optuna import Study, Trial, TrialPruned
from optuna.distributions import BaseDistribution
from optuna.trial import TrialState

from tasks_pkg.client.display.console import say
from tasks_pkg.client.job import Job
from tasks_pkg.client.pool import Pool
from tasks_pkg.client.pool_internals import connection_of, defaults_of
from tasks_pkg.client.submitting import Target
from tasks_pkg.model.errors import InvalidInput, JobNotFound, JobyardError, NotFound, suggest
from tasks_pkg.model.options import named
from tasks_pkg.model.record import Record
from tasks_pkg.model.shards import check_integer
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.to_json import describe
from tasks_pkg.scheduling.explain import explain_end
from tasks_pkg.service.reading import query
from tasks_pkg.service.reading.results import error_of
from tasks_pkg.tables.names import find_metric, metric_value, spellings_of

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
            f"The study has {len(study.directions)} objectives, and metric={metric!r} names "
            f"{len(metrics)}. Name one metric for each."
        )
    if isinstance(space, Mapping) and not _distributions_in(space):
        say("The space has no distribution of Optuna's, so every trial is the same.")
    pool = (pool or Pool()).options(draft=False)
    n_trials = check_integer(n_trials, "n_trials", 0)
    parallel = None if parallel is None else check_integer(parallel, "parallel", 1)

    def most_at_once() -> int:
        return parallel or query.count_slots(connection_of(pool), defaults_of(pool).queue) or 1

    jobs: list[Job] = []
    runs: list[_TrialRun] = []
    try:
        while runs or len(jobs) < n_trials:
            while len(jobs) < n_trials and len(runs) < most_at_once():
                runs.append(_TrialRun(study, pool, target, space, metrics))
                jobs.append(runs[-1].job)
            for _ in connection_of(pool).changes([run.job.id for run in runs], None):
                for run in runs:
                    run.update()
                if any(run.has_ended for run in runs):
                    break
            if any(run.has_ended and run.exhausted_sampler for run in runs):
                n_trials = len(jobs)
            runs = [run for run in runs if not run.has_ended]
    finally:
        # Nobody would be left to tell the study how these end.
        for run in runs:
            run.tell(TrialState.FAIL)
            with contextlib.suppress(JobyardError):
                run.job.stop()
    return jobs


class _TrialRun:
    """Asks a study for a trial, runs it as a job, and tells the study how it goes."""

    def __init__(
        self, study: Study, pool: Pool, target: Target, space: Space, metrics: list[str]
    ) -> None:
        self._study = study
        self._metrics = metrics
        self._connection = connection_of(pool).patient()
        self._is_told = False
        self._last_step = -1
        self.has_ended = False
        self.exhausted_sampler = False
        given = {} if callable(space) else named(space, "space")
        self._trial = study.ask(_distributions_in(given))
        try:
            params = space(self._trial) if callable(space) else given | self._trial.params
            if not isinstance(params, Mapping):
                raise InvalidInput(f"space returned {describe(params)}. Return the parameters.")
            self.job = (
                pool.submit(target, **params) if callable(target) else pool.run(target, params)
            )
        except BaseException:
            self.tell(TrialState.FAIL)
            raise
        self._trial.set_user_attr("job", self.job.id)

    def update(self) -> None:
        """Read the job, tell the study what is new, and stop the job if the trial is pruned."""
        try:
            record = query.get_record(self._connection, self.job.id)
            if not self._is_told:
                should_prune = self._report_new_steps(record)
                if should_prune and not record.state.status.final:
                    self.tell(TrialState.PRUNED)
                    self.job.stop()
        except JobNotFound:
            self.tell(TrialState.FAIL)
            self.has_ended = True
            return
        if record.state.status.final:
            if not self._is_told:
                self._tell_outcome(record)
            self.has_ended = True

    def tell(self, state: TrialState | None, values: list[float] | None = None) -> None:
        """Finish the trial, unless it is finished already."""
        if self._is_told:
            return
        self._is_told = True
        try:
            self._study.tell(self._trial, values, state)
        except RuntimeError as error:
            # A sampler with no points left calls Study.stop, which fails outside Optuna's own loop.
            if "Study.stop" not in str(error):
                raise
            self.exhausted_sampler = True

    def _tell_outcome(self, record: Record) -> None:
        if record.state.status is Status.COMPLETED:
            self.tell(None, [self._value_of(record, name) for name in self._metrics])
        elif isinstance(error_of(self._connection, record).__cause__, TrialPruned):
            self.tell(TrialState.PRUNED)
        else:
            say(f"Trial {self._trial.number}, job {self.job.id}: {explain_end(record)}")
            self.tell(TrialState.FAIL)

    def _value_of(self, record: Record, name: str) -> float:
        if (value := metric_value(record, name)) is None:
            hint = suggest(name, spellings_of(record.curves, name))
            raise NotFound(f"Job {self.job.id} has no metric={name!r}. {hint}")
        return value

    def _report_new_steps(self, record: Record) -> bool:
        """Report the curve's new steps, and return whether the pruner gave up on any of them.

        Optuna prunes only a study with one objective, and takes each whole step once.
        """
        place = find_metric(self._metrics[0], record.curves) if len(self._metrics) == 1 else None
        if place is None:
            return False
        should_prune = False
        for step, value in self.job.history(place.key):
            if math.floor(step) > self._last_step:
                self._last_step = math.floor(step)
                self._trial.report(value, self._last_step)
                should_prune = should_prune or self._trial.should_prune()
        return should_prune


def _distributions_in(space: Mapping[str, Any]) -> dict[str, BaseDistribution]:
    return {name: value for name, value in space.items() if isinstance(value, BaseDistribution)}
