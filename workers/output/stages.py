"""Times the stages that a job names."""

import time

from tasks_pkg.model.record import Stage
from tasks_pkg.model.values.text import one_line
from workers.output.masking import Mask


class Stages:
    """Adds up the time in each stage, over all the times that the job enters it.

    Only the attempt's thread uses it. The times are the job's readings of the monotonic clock.
    """

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._seconds: dict[str, float] = {}
        self._open: list[tuple[str, float]] = []
        """The name and the start of each stage that has not ended, with the innermost last."""
        self._raised_in: str | None = None

    def enter(self, name: str, at: float) -> None:
        name = one_line(self._mask.hide_in_text(name), 200)
        self._raised_in = None
        self._seconds.setdefault(name, 0)
        self._open.append((name, at))

    def leave(self, name: str, at: float, raised: bool) -> None:
        name = one_line(self._mask.hide_in_text(name), 200)
        starts = [began for open_name, began in self._open if open_name == name]
        if not starts:
            return
        self._open.remove((name, starts[-1]))
        self._seconds[name] += at - starts[-1]
        # An exception passes through the outer stages too, and the innermost is to blame.
        self._raised_in = (self._raised_in or name) if raised else None

    @property
    def blamed(self) -> str | None:
        """The stage to name if the job has failed: the one that raised, or the one it is in."""
        return self._raised_in or (self._open[-1][0] if self._open else None)

    def timed(self) -> list[Stage]:
        """Return each stage's time. One that is still open counts until now."""
        seconds = dict(self._seconds)
        for name, began in self._open:
            seconds[name] += time.monotonic() - began
        return [Stage(name, round(total, 3)) for name, total in seconds.items()]
