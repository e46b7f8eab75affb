"""The node's GPUs, through NVML, which does not start CUDA."""

import contextlib
import logging
from collections.abc import Mapping
from typing import Any

import pynvml

from tasks_pkg.model.resources import Gpu
from tasks_pkg.model.values.units import MB

logger = logging.getLogger("jobyard.worker")

_MARGIN = 256 * MB
_STILL_IDLE = 0.1
"""A GPU may be given whole while others, such as a desktop, use up to this part of it."""


class Gpus:
    def __init__(self, declared: Mapping[str, int] | None, visible: str | None) -> None:
        """`declared` is JOBYARD_GPUS, with 0 for a size left out, and `visible` is CUDA's mask."""
        self._handles: dict[str, Any] = {}
        found = {gpu.index: gpu for gpu in self._discover()}
        if declared is None:
            self.gpus = _masked(list(found.values()), visible)
        else:
            real = (found.get(index, Gpu(index, 0)) for index in declared)
            self.gpus = [
                Gpu(each.index, declared[each.index] or each.memory, each.uuid) for each in real
            ]
        self._handles = {c.index: self._handles[c.index] for c in self.gpus if c.index in found}

    def read(self) -> tuple[dict[str, int], tuple[str, ...]]:
        """The free memory of each, and those too much in use to give whole."""
        free, busy = {}, []
        for index, handle in self._handles.items():
            try:
                memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
                free[index] = memory.free - _MARGIN
                if memory.total - memory.free > _STILL_IDLE * memory.total:
                    busy.append(index)
            except pynvml.NVMLError as error:
                # One that shares the host's memory has no figures. Any other error is a fault.
                if error.value != pynvml.NVML_ERROR_NOT_SUPPORTED:
                    free[index] = 0
                    busy.append(index)
        return free, tuple(busy)

    def use_by_process(self) -> dict[int, dict[str, int]]:
        """In a container NVML gives the host's process ids, which match none of ours."""
        use: dict[int, dict[str, int]] = {}
        for index, handle in self._handles.items():
            with contextlib.suppress(pynvml.NVMLError):
                for process in pynvml.nvmlDeviceGetComputeRunningProcesses(handle):
                    use.setdefault(process.pid, {})[index] = process.usedGpuMemory or 0
        return use

    def _discover(self) -> list[Gpu]:
        try:
            pynvml.nvmlInit()
            count = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError as error:
            if error.value != pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
                logger.warning("NVML cannot start, so no GPU is found: %s", error)
            return []
        gpus = []
        for index in range(count):
            try:
                handle, memory = pynvml.nvmlDeviceGetHandleByIndex(index), 0
                with contextlib.suppress(pynvml.NVMLError):
                    memory = pynvml.nvmlDeviceGetMemoryInfo(handle).total
                gpus.append(Gpu(str(index), memory, pynvml.nvmlDeviceGetUUID(handle)))
                self._handles[str(index)] = handle
            except pynvml.NVMLError as error:
                logger.warning("GPU %d is left out: %s", index, error)
        return gpus


def _masked(gpus: list[Gpu], visible: str | None) -> list[Gpu]:
    """As CUDA reads the mask: indexes or starts of UUIDs, up to the first that names no GPU."""
    if visible is None:
        return gpus
    chosen = []
    for word in map(str.strip, visible.split(",")):
        named = [
            c
            for c in gpus
            if word == c.index or (word.startswith("GPU-") and c.uuid.startswith(word))
        ]
        if len(named) != 1:
            break
        chosen += named
    return [gpu for gpu in gpus if gpu in chosen]
