"""How a batch is getting on, in words."""

from collections.abc import Iterable

from tasks_pkg.client.bars import Draw
from tasks_pkg.model.record import BatchState, Record
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.text import one_line
from tasks_pkg.model.values.units import show_duration
from tasks_pkg.report.goals import Goal, guess_goal


class Meter:
    """Puts the counts, an estimate and the best value into words."""

    def __init__(self, goal: Goal | None, draw: Draw) -> None:
        self._goal = goal
        self._draw = draw
        self._best: Record | None = None
        self._runs = 0
        self._seconds = 0.0

    def update(self, state: BatchState, completed: Iterable[Record]) -> None:
        """`completed` has the jobs that are new since the last time."""
        for record in completed:
            self._runs, self._seconds = self._runs + 1, self._seconds + (record.elapsed or 0)
            self._goal = self._goal or guess_goal(record.curves)
            if self._goal:
                self._best = self._goal.best(filter(None, [self._best, record]))

        parts = [f"{one_line(state.name, 30)}: {state.ended}/{state.size}", state.summary]
        if self._runs and not state.paused and (running := state.counts[Status.RUNNING]):
            left = (state.size - state.ended - running / 2) * self._seconds / self._runs / running
            parts.append(f"about {show_duration(left)} left")
        if self._goal and self._best:
            parts.append(
                f"best {one_line(self._goal.metric, 30)} {self._goal.value(self._best):.5g}"
            )
        self._draw(state.ended, state.size, "; ".join(parts))
