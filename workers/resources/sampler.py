"""Measures a node's capacity, what is free on it, and what one worker's jobs use."""

import hashlib
import logging
import os
import socket
import threading
from collections.abc import Collection, Iterable

from tasks_pkg.model.resources import Capacity, FreeSample
from tasks_pkg.model.values.units import GB
from tasks_pkg.runtime.process_tree import processes
from tasks_pkg.settings import Settings
from workers.resources.gpus import GpuReading, Gpus
from workers.resources.host import Host
from workers.resources.usage import UsageTracker

logger = logging.getLogger("jobyard.worker")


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
        """Guards the two fields below. It is not held while measuring, since a driver can hang."""
        self._latest = FreeSample()
        self._unattributed_before: dict[str, int] = {}
        """The least unattributed use of each GPU, since it last had no reservation."""
        self.read(reserved_gpus=())

    def read(self, reserved_gpus: Collection[str] | None = None) -> FreeSample:
        """Measure what is free now. Give `reserved_gpus` if those of the whole node are known."""
        memory, gpus = self.host.memory().free - self._margin, self.gpus.read()
        with self._lock:
            _log_changes(self._latest.errors, gpus.errors)
            growth = self._growth_of_unattributed(gpus, reserved_gpus)
            self._latest = FreeSample(memory, gpus.free, tuple(gpus.busy), growth, gpus.errors)
            return self._latest

    def cuda_mask(self, indexes: Iterable[str]) -> str:
        """Return the CUDA_VISIBLE_DEVICES that selects these GPUs.

        Some libraries accept only numbers. But CUDA skips a GPU that it cannot open and NVML does
        not, so on a node that has one, only a UUID is sure to name the right GPU.
        """
        if not (self.gpus.warnings or self.latest.errors):
            return ",".join(indexes)
        uuids = {gpu.index: gpu.uuid for gpu in self.capacity.gpus}
        return ",".join(uuids.get(index) or index for index in indexes)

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

    def _growth_of_unattributed(
        self, gpus: GpuReading, reserved_gpus: Collection[str] | None
    ) -> dict[str, int]:
        growth = {}
        for index, now in gpus.unattributed.items():
            before = min(now, self._unattributed_before.get(index, now))
            if reserved_gpus is not None and index not in reserved_gpus:
                before = now
            self._unattributed_before[index] = before
            growth[index] = now - before
        return growth


def _log_changes(errors_before: dict[str, str], errors: dict[str, str]) -> None:
    for index, error in errors.items() - errors_before.items():
        logger.warning("GPU %s does not answer, and gets no jobs. NVML: %s", index, error)
    for index in errors_before.keys() - errors.keys():
        logger.warning("GPU %s answers again.", index)
