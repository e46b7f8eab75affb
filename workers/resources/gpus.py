"""Finds and measures the node's GPUs through NVML, which does not start CUDA."""

import contextlib
import logging
from collections.abc import Mapping
from typing import Any

import pynvml

from tasks_pkg.model.resources import Gpu
from tasks_pkg.model.values.units import MB

logger = logging.getLogger("jobyard.worker")

_MARGIN = 256 * MB
_MAX_IDLE_USE = 0.1
"""A GPU may be given whole while other programs, such as a desktop, use this part of it."""


class Gpus:
    """Holds the GPUs that a worker may use. It never changes, so any thread may use it.

    `declared` is JOBYARD_GPUS, with 0 for a size that was left out. Without it, `visible`, which
    is CUDA_VISIBLE_DEVICES, chooses among the GPUs that NVML finds.
    """

    def __init__(self, declared: Mapping[str, int] | None, visible: str | None) -> None:
        handles = _discover()
        found = {gpu.index: gpu for gpu in handles}
        if declared is None:
            self.gpus = _visible_among(list(handles), visible)
        else:
            self.gpus = []
            for index, memory in declared.items():
                real = found.get(index, Gpu(index, 0))
                self.gpus.append(Gpu(index, memory or real.memory, real.uuid))
        self._handles = {
            gpu.index: handles[found[gpu.index]] for gpu in self.gpus if gpu.index in found
        }

    def read(self) -> tuple[dict[str, int], tuple[str, ...]]:
        """Return each GPU's free memory, and the GPUs that are too much in use to give whole."""
        free, busy = {}, []
        for index, handle in self._handles.items():
            try:
                memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
                free[index] = memory.free - _MARGIN
                if memory.total - memory.free > _MAX_IDLE_USE * memory.total:
                    busy.append(index)
            except pynvml.NVMLError as error:
                # A GPU that shares the host's memory has no figures. Any other error is a fault.
                if error.value != pynvml.NVML_ERROR_NOT_SUPPORTED:
                    free[index] = 0
                    busy.append(index)
        return free, tuple(busy)

    def driver_problem(self) -> str | None:
        """Say what is wrong if no GPU answers any more. One that fails is only left unused."""
        error = None
        for handle in self._handles.values():
            try:
                pynvml.nvmlDeviceGetMemoryInfo(handle)
            except pynvml.NVMLError as failure:
                if failure.value != pynvml.NVML_ERROR_NOT_SUPPORTED:
                    error = failure
                    continue
            return None
        return error and f"none of its GPUs answers (NVML: {error}). Check nvidia-smi there"

    def use_by_process(self) -> dict[int, dict[str, int]]:
        """Return the bytes that each process uses on each GPU.

        In a container NVML gives the host's process ids, which match none of ours.
        """
        use: dict[int, dict[str, int]] = {}
        for index, handle in self._handles.items():
            with contextlib.suppress(pynvml.NVMLError):
                for process in pynvml.nvmlDeviceGetComputeRunningProcesses(handle):
                    use.setdefault(process.pid, {})[index] = process.usedGpuMemory or 0
        return use


def _discover() -> dict[Gpu, Any]:
    """Return every GPU that NVML can describe, with its handle."""
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        if error.value != pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            logger.warning("NVML cannot start, so no GPU is found: %s", error)
        return {}
    handles = {}
    for index in range(count):
        try:
            handle, memory = pynvml.nvmlDeviceGetHandleByIndex(index), 0
            with contextlib.suppress(pynvml.NVMLError):
                memory = pynvml.nvmlDeviceGetMemoryInfo(handle).total
            handles[Gpu(str(index), memory, pynvml.nvmlDeviceGetUUID(handle))] = handle
        except pynvml.NVMLError as error:
            logger.warning("GPU %d is left out: %s", index, error)
    return handles


def _visible_among(gpus: list[Gpu], mask: str | None) -> list[Gpu]:
    """Apply a mask as CUDA does: it has indexes or starts of UUIDs, and ends at a wrong one."""
    if mask is None:
        return gpus
    chosen = []
    for word in map(str.strip, mask.split(",")):
        named = [
            gpu
            for gpu in gpus
            if word == gpu.index or (word.startswith("GPU-") and gpu.uuid.startswith(word))
        ]
        if len(named) != 1:
            break
        chosen += named
    return [gpu for gpu in gpus if gpu in chosen]
