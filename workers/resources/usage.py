"""Follows how much memory one attempt uses."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping

from tasks_pkg.model.resources import Usage
from workers.resources.host import memory_of

FindProcesses = Callable[[dict[int, list[int]]], list[int]]
"""Returns a job's process ids, given the children of each process on the host."""


class UsageTracker:
    """Keeps an attempt's current and peak use of memory.

    The attempt's thread starts and finishes it, the allocator's thread samples it, and any thread
    may read `current`, `peak` and `gpu_peak`.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        """Guards every change."""
        self.current = Usage()
        self.peak = 0
        self.gpu_peak = 0
        self._mapped_peak = 0
        self._find_processes: FindProcesses | None = None

    def start(self, find_processes: FindProcesses) -> None:
        with self._lock:
            self._find_processes = find_processes

    def sample(
        self, children: dict[int, list[int]], gpu_use: Mapping[int, Mapping[str, int]]
    ) -> None:
        """Measure the job, if it is running. `gpu_use` has each process's bytes on each GPU."""
        with self._lock:
            find_processes = self._find_processes
        if find_processes is None:
            return
        pids = find_processes(children)
        memory = memory_of(pids)
        gpus = Counter[str]()
        for pid in pids:
            gpus += Counter(gpu_use.get(pid, {}))
        with self._lock:
            # If the job has ended meanwhile, those processes may have been the next job's.
            if self._find_processes is not None:
                self.current = Usage(memory.held, dict(gpus))
                self.peak = max(self.peak, memory.held)
                self.gpu_peak = max([self.gpu_peak, *gpus.values()])
                self._mapped_peak = max(self._mapped_peak, memory.mapped)

    def finish(self, largest_process: int) -> None:
        """Stop sampling, and take in the kernel's own peak for the job's largest process.

        That peak catches a spike between two samples, but it also counts mapped files.
        """
        with self._lock:
            self._find_processes = None
            self.current = Usage()
            self.peak = max(self.peak, largest_process - self._mapped_peak)
