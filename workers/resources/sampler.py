"""Measures a node's capacity, what is free on it, and what one worker's jobs use."""

import hashlib
import os
import socket
import threading
from collections.abc import Iterable

from tasks_pkg.model.resources import Capacity, FreeSample
from tasks_pkg.model.values.units import GB
from tasks_pkg.runtime import processes
from tasks_pkg.settings import Settings
from workers.resources.gpus import Gpus
from workers.resources.host import Host
from workers.resources.usage import UsageTracker


class NodeSampler:
    """Reads the node's figures, less a safety margin of memory. Any thread may use it."""

    def __init__(self, settings: Settings) -> None:
        self.host = Host()
        self.gpus = Gpus(settings.gpus, os.environ.get("CUDA_VISIBLE_DEVICES"))
        total = self.host.memory().total
        self._margin = min(total // 20, 2 * GB)
        self.capacity = Capacity(
            settings.cpus or self.host.cpus(),
            settings.memory or total - self._margin,
            tuple(self.gpus.gpus),
        )
        home = hashlib.sha256(os.fsencode(os.path.realpath(settings.home))).hexdigest()
        self.node = f"{socket.gethostname()}-{home[:8]}"
        """The node's name. Workers with the same host and home share its resources."""
        self._lock = threading.Lock()
        """Guards `_latest`. It is not held while measuring, since a GPU's driver can hang."""
        self._latest = self._measure_free()

    def read(self) -> FreeSample:
        """Measure what is free now."""
        sample = self._measure_free()
        with self._lock:
            self._latest = sample
        return sample

    @property
    def latest(self) -> FreeSample:
        """What was free at the last `read`."""
        with self._lock:
            return self._latest

    @property
    def is_short(self) -> bool:
        """Whether, at the last `read`, the free memory and half of the margin were used up."""
        return self.latest.memory < -self._margin // 2

    def sample_jobs(self, trackers: Iterable[UsageTracker]) -> None:
        """Measure several jobs with one walk of the process table."""
        children, gpu_use = processes.children_by_parent(), self.gpus.use_by_process()
        for tracker in trackers:
            tracker.sample(children, gpu_use)

    def _measure_free(self) -> FreeSample:
        return FreeSample(self.host.memory().free - self._margin, *self.gpus.read())
