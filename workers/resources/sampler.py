"""Measures a node, and the jobs of one worker on it."""

import hashlib
import os
import socket
from collections import Counter
from dataclasses import dataclass

from tasks_pkg.model.resources import Capacity, Reading, Usage
from tasks_pkg.model.values.units import GB
from tasks_pkg.runtime import processes
from tasks_pkg.settings import Settings
from workers.resources.gpus import Cards
from workers.resources.host import Host, memory_of


@dataclass
class Meter:
    """One attempt's use. It is measured while `keeper` names the parent of its tree."""

    keeper: int | None = None
    now: Usage = Usage()  # noqa: RUF009 - it is frozen
    peak: int = 0
    gpu_peak: int = 0
    mapped: int = 0

    def close(self, largest_process: int) -> None:
        """The kernel's own peak catches a spike between two samples, but counts mapped files."""
        self.keeper, self.now = None, Usage()
        self.peak = max(self.peak, largest_process - self.mapped)


class Gauge:
    def __init__(self, settings: Settings) -> None:
        self.host = Host()
        self._cards = Cards(settings.gpus, os.environ.get("CUDA_VISIBLE_DEVICES"))
        total, _ = self.host.memory()
        self._margin = min(total // 20, 2 * GB)
        self.capacity = Capacity(
            settings.cpus or self.host.cpus(),
            settings.memory or total - self._margin,
            tuple(self._cards.cards),
        )
        home = hashlib.sha256(os.fsencode(os.path.realpath(settings.home))).hexdigest()
        self.node = f"{socket.gethostname()}-{home[:8]}"
        self.read()

    def read(self) -> Reading:
        self.last = Reading(self.host.memory()[1] - self._margin, *self._cards.read())
        return self.last

    @property
    def short(self) -> bool:
        """Whether half of the margin has gone too."""
        return self.last.memory < -self._margin // 2

    def measure(self, meters: list[Meter]) -> None:
        children, on_cards = processes.children_by_parent(), self._cards.use_by_process()
        for meter in meters:
            tree = processes.descendants(meter.keeper, children) if meter.keeper else []
            cards = sum((Counter(on_cards.get(pid, {})) for pid in tree), Counter[str]())
            held, mapped = memory_of(tree)
            used = Usage(held, dict(cards))
            if meter.keeper:  # Its keeper may have gone on to another job meanwhile.
                meter.now, meter.mapped = used, max(meter.mapped, mapped)
                meter.peak = max(meter.peak, used.memory)
                meter.gpu_peak = max([meter.gpu_peak, *cards.values()])
