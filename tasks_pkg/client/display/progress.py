"""Describes a batch's progress in words."""

from collections.abc import Iterable

from tasks_pkg.client.display.bars import Draw
from tasks_pkg.model.pool.batch_state import BatchState
from tasks_pkg.model.record import Record
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.text import one_line
from tasks_pkg.model.values.units import show_duration
from tasks_pkg.tables.goals import Goal, guess_goal


class BatchProgress:
    """Draws a batch's counts, an estimate of the time left, and the best value so far."""

    def __init__(self, goal: Goal | None, draw: Draw) -> None:
        self._goal = goal
        self._draw = draw
        self._best: Record | None = None
        self._completed = 0
        self._completed_seconds = 0.0

    def update(self, state: BatchState, newly_completed: Iterable[Record]) -> None:
        """Draw the batch's state, given the jobs that have completed since the last update."""
        for record in newly_completed:
            self._completed += 1
            self._completed_seconds += record.elapsed or 0
            self._goal = self._goal or guess_goal(record.curves)
            if self._goal:
                self._best = self._goal.best(filter(None, [self._best, record]))

        parts = [f"{one_line(state.name, 30)}: {state.ended}/{state.size}", state.summary]
        running = state.counts[Status.RUNNING]
        if self._completed and running and not state.paused:
            jobs_left = state.size - state.ended - running / 2  # A running job is half done.
            seconds_per_job = self._completed_seconds / self._completed
            parts.append(f"about {show_duration(jobs_left * seconds_per_job / running)} left")
        if self._goal and self._best:
            metric = one_line(self._goal.metric, 30)
            parts.append(f"best {metric} {self._goal.value(self._best):.5g}")
        self._draw(state.ended, state.size, "; ".join(parts))
