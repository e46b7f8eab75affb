"""Adds the scalars of a job's loggers to its curves, with no point doubled."""

from collections.abc import Callable, Container, Iterable, Mapping

from more_itertools import chunked, map_reduce

from tasks_pkg.model.metrics import Curve, Sample
from tasks_pkg.model.values import limits
from workers.log_formats.scalars import Scalar
from workers.output.auto.names import Assignment, Names
from workers.output.buffer import OutputBuffer

_SCALARS_AT_ONCE = 2000
"""The buffer is locked for each group, and the job's output waits meanwhile."""


class CurveFeed:
    """Sorts scalars into series, and adds each series to one curve.

    `curves` are those of the earlier attempts, and `read_history` reads the stored points of one.
    The names in `reserved` belong to the job's patterns.
    """

    def __init__(
        self,
        output: OutputBuffer,
        curves: Mapping[str, Curve],
        read_history: Callable[[str], bytes],
        reserved: Container[str],
    ) -> None:
        self._output = output
        self._names = Names(curves)
        self._read_history = read_history
        self._reserved = reserved
        self._assignments: dict[tuple[str, str, str], Assignment | None] = {}

    def note_event_folder(self, folder: str) -> None:
        self._names.event_folders.add(folder)

    def add(self, kind: str, folder: str, scalars: Iterable[Scalar]) -> None:
        for group in chunked(scalars, _SCALARS_AT_ONCE):
            by_tag = map_reduce(
                group, lambda scalar: scalar.tag, lambda scalar: Sample(scalar.step, scalar.value)
            )
            for tag, samples in by_tag.items():
                if assigned := self._assignment((kind, folder, tag), samples[0].step):
                    self._output.log_series(assigned.name, assigned.series, samples)

    def _assignment(self, key: tuple[str, str, str], first_step: float) -> Assignment | None:
        if key in self._assignments or len(self._assignments) > limits.LOGGED_SERIES:
            return self._assignments.get(key)
        assigned = self._names.assign(*key)
        if assigned and assigned.name in self._reserved:
            assigned = None
        if assigned and assigned.is_continued:
            # The job has gone back to a checkpoint, and what it logged after that is void.
            self._output.rewind(assigned.name, first_step, self._read_history(assigned.name))
        self._assignments[key] = assigned
        return assigned
