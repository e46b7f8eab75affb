"""Times the stages that a job names."""

import time

from tasks_pkg.model.record import Stage
from tasks_pkg.model.values.text import one_line


class Stages:
    """A stage that is entered again adds to its time."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = {}
        self._open: list[tuple[str, float]] = []
        self._raised_in: str | None = None

    def enter(self, name: str, at: float) -> None:
        self._raised_in = None
        self._seconds.setdefault(name := one_line(name, 200), 0)
        self._open.append((name, at))

    def leave(self, name: str, at: float, raised: bool) -> None:
        name = one_line(name, 200)
        if found := next((each for each in reversed(self._open) if each[0] == name), None):
            self._open.remove(found)
            self._seconds[name] += at - found[1]
            self._raised_in = (self._raised_in or name) if raised else None

    @property
    def blamed(self) -> str | None:
        """Where the job was, should it have failed."""
        return self._raised_in or (self._open[-1][0] if self._open else None)

    def timed(self) -> list[Stage]:
        seconds = dict(self._seconds)
        for name, began in self._open:
            seconds[name] += time.monotonic() - began
        return [Stage(name, round(total, 3)) for name, total in seconds.items()]
