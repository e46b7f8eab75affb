"""Adds the scalars of a job's loggers to its curves, with no point doubled."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping

from more_itertools import chunked

from tasks_pkg.curves.history import History
from tasks_pkg.model.errors import FileUnavailable
from tasks_pkg.model.metrics import Curve, TimedSample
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
        read_history: Callable[[str], History],
        reserved: Container[str],
    ) -> None:
        self._output = output
        self._names = Names(curves)
        self._read_history = read_history
        self._reserved = reserved
        self._assignments: dict[tuple[str, str, str], Assignment | None] = {}
        self._has_noted_clash = False

    def note_event_folder(self, folder: str) -> None:
        self._names.event_folders.add(folder)

    def add(self, kind: str, scalars_by_folder: Iterable[tuple[str, Iterable[Scalar]]]) -> None:
        """Add what one kind of logger has written. Series are named in the order that they began.

        So a job's names do not depend on how much it had written when we looked.
        """
        by_series: defaultdict[tuple[str, str], list[Scalar]] = defaultdict(list)
        for folder, scalars in scalars_by_folder:
            for scalar in scalars:
                by_series[folder, scalar.tag].append(scalar)
        hide = self._output.mask.hide_in_text
        for (folder, tag), scalars in sorted(by_series.items(), key=lambda item: item[1][0].time):
            if assigned := self._assignment((kind, hide(folder), hide(tag)), scalars[0].step):
                samples = (
                    TimedSample(scalar.step, scalar.value, scalar.time) for scalar in scalars
                )
                for group in chunked(samples, _SCALARS_AT_ONCE):
                    self._output.log_series(assigned.name, assigned.series, group)

    def _assignment(self, key: tuple[str, str, str], first_step: float) -> Assignment | None:
        if key in self._assignments or len(self._assignments) > limits.LOGGED_SERIES:
            return self._assignments.get(key)
        assigned = self._names.assign(*key)
        if assigned and assigned.name in self._reserved:
            assigned = None
        if assigned and assigned.is_continued:
            self._rewind(assigned.name, first_step)
        elif assigned and assigned.yields_to and not self._has_noted_clash:
            self._has_noted_clash = True
            self._output.note(
                f"Two folders have the tag {assigned.series.tag}. The metric {assigned.yields_to} "
                f"comes from the first, and {assigned.name} from {assigned.series.folder}."
            )
        self._assignments[key] = assigned
        return assigned

    def _rewind(self, name: str, step: float) -> None:
        """Drop what the job logged after the checkpoint that it has gone back to."""
        try:
            self._output.rewind(name, step, self._read_history(name))
        except FileUnavailable as error:
            self._output.note(f"The curve {name} may repeat some steps: {error}")
