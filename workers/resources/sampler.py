"""Measures a node, and the jobs of one worker on it."""

import hashlib
import os
import socket
from collections import Counter
from dataclasses import dataclass

from tasks_pkg.model.resources import Capacity, FreeSample, Usage
from tasks_pkg.model.values.units import GB
from tasks_pkg.runtime import processes
from tasks_pkg.settings import Settings
from workers.resources.gpus import Gpus
from workers.resources.host import Host, memory_of


@dataclass
class UsageSample:
    """One attempt's use. It is measured while `fork_server` names the parent of its tree."""

    fork_server: int | None = None
    now: Usage = Usage()  # noqa: RUF009 - it is frozen
    peak: int = 0
    gpu_peak: int = 0
    mapped: int = 0

    def close(self, largest_process: int) -> None:
        """The kernel's own peak catches a spike between two samples, but counts mapped files."""
        self.fork_server, self.now = None, Usage()
        self.peak = max(self.peak, largest_process - self.mapped)


class NodeSampler:
    def __init__(self, settings: Settings) -> None:
        self.host = Host()
        self._gpus = Gpus(settings.gpus, os.environ.get("CUDA_VISIBLE_DEVICES"))
        total, _ = self.host.memory()
        self._margin = min(total // 20, 2 * GB)
        self.capacity = Capacity(
            settings.cpus or self.host.cpus(),
            settings.memory or total - self._margin,
            tuple(self._gpus.gpus),
        )
        home = hashlib.sha256(os.fsencode(os.path.realpath(settings.home))).hexdigest()
        self.node = f"{socket.gethostname()}-{home[:8]}"
        self.read()

    def read(self) -> FreeSample:
        self.last = FreeSample(self.host.memory()[1] - self._margin, *self._gpus.read())
        return self.last

    @property
    def short(self) -> bool:
        """Whether half of the margin has gone too."""
        return self.last.memory < -self._margin // 2

    def measure(self, usage_samples: list[UsageSample]) -> None:
        children, on_gpus = processes.children_by_parent(), self._gpus.use_by_process()
        for usage_sample in usage_samples:
            tree = (
                processes.descendants(usage_sample.fork_server, children)
                if usage_sample.fork_server
                else []
            )
            gpus = sum((Counter(on_gpus.get(pid, {})) for pid in tree), Counter[str]())
            held, mapped = memory_of(tree)
            used = Usage(held, dict(gpus))
            if (
                usage_sample.fork_server
            ):  # Its fork server may have gone on to another job meanwhile.
                usage_sample.now, usage_sample.mapped = used, max(usage_sample.mapped, mapped)
                usage_sample.peak = max(usage_sample.peak, used.memory)
                usage_sample.gpu_peak = max([usage_sample.gpu_peak, *gpus.values()])
