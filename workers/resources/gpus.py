"""Finds and measures the node's GPUs through NVML, which does not start CUDA."""

import contextlib
import logging
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import pynvml

from tasks_pkg.model.resources import Gpu
from tasks_pkg.model.values.units import MB

logger = logging.getLogger("jobyard.worker")

_MARGIN = 256 * MB
_MAX_IDLE_USE = 0.1
"""A GPU may be given whole while other programs, such as a desktop, use this part of it."""


class GpuReading(NamedTuple):
    """Holds one measurement of the GPUs, each by its index."""

    free: dict[str, int]
    busy: list[str]
    """The GPUs that are too much in use to give whole."""
    unattributed: dict[str, int]
    """The memory in use that belongs to no process that this worker can see."""
    errors: dict[str, str]
    """NVML's error for each GPU that does not answer, even one that this worker may not use."""


class _Memory(NamedTuple):
    """Gives a GPU's memory in bytes."""

    total: int = 0
    reserved: int = 0
    """What the driver and the firmware keep for themselves."""
    free: int = 0

    @property
    def used(self) -> int:
        # NVML's own `used` includes the reserved memory in some drivers, and not in others.
        return self.total - self.reserved - self.free


class Gpus:
    """Holds the GPUs that a worker may use. It never changes, so any thread may use it.

    `declared` is JOBYARD_GPUS, with 0 for a size that was left out. Without it, `visible`, which
    is CUDA_VISIBLE_DEVICES, chooses among the GPUs that NVML finds.
    """

    def __init__(self, declared: Mapping[str, int] | None, visible: str | None) -> None:
        handles, self.warnings = _discover()
        """The warnings say why NVML found no GPU, or fewer than the node has."""
        for warning in self.warnings:
            logger.warning("%s", warning)
        self._handles = {gpu.index: handle for gpu, handle in handles.items()}
        if declared is None:
            self.gpus = _visible_among(list(handles), visible)
        else:
            found = {gpu.index: gpu for gpu in handles}
            self.gpus = [
                _with_size(found.get(index, Gpu(index, 0)), size)
                for index, size in declared.items()
            ]
        self._own = [gpu.index for gpu in self.gpus if gpu.index in self._handles]

    def read(self) -> GpuReading:
        reading = GpuReading({}, [], {}, {})
        for index, handle in self._handles.items():
            try:
                memory = _memory_of(handle)
            except pynvml.NVMLError as error:
                reading.errors[index] = str(error)
                if index in self._own:
                    reading.free[index] = 0
                    reading.busy.append(index)
                continue
            if memory and index in self._own:
                reading.free[index] = memory.free - _MARGIN
                if memory.used > _MAX_IDLE_USE * memory.total:
                    reading.busy.append(index)
                reading.unattributed[index] = max(0, memory.used - _use_by_visible(handle))
        return reading

    def driver_problem(self) -> str | None:
        """Say what is wrong if no GPU answers any more. One that fails is only left unused."""
        errors = self.read().errors
        if not self._own or any(index not in errors for index in self._own):
            return None
        return f"none of its GPUs answers (NVML: {errors[self._own[0]]}). Check nvidia-smi there"

    def use_by_process(self) -> dict[int, dict[str, int]]:
        """Return the bytes that each process uses on each GPU."""
        use: dict[int, dict[str, int]] = {}
        for index in self._own:
            for pid, size in _use_by_pid(self._handles[index]).items():
                use.setdefault(pid, {})[index] = size
        return use


def _discover() -> tuple[dict[Gpu, Any], tuple[str, ...]]:
    """Return every GPU that NVML can open with its handle, and a sentence for each failure."""
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            return {}, ()
        return {}, (f"NVML cannot start, so no GPU is found: {error}.",)
    handles, warnings = {}, []
    for index in range(count):
        try:
            handle, memory = pynvml.nvmlDeviceGetHandleByIndex(index), _Memory()
            with contextlib.suppress(pynvml.NVMLError):
                memory = _memory_of(handle) or memory
            uuid = pynvml.nvmlDeviceGetUUID(handle)
        except pynvml.NVMLError as error:
            warnings.append(f"GPU {index} is left out: {error}.")
        else:
            unusable = memory.reserved + _MARGIN if memory.total else 0
            handles[Gpu(str(index), memory.total, uuid, unusable)] = handle
    return handles, tuple(warnings)


def _memory_of(handle: Any) -> _Memory | None:
    """Measure a GPU. One that shares the host's memory has no figures."""
    # A driver older than 510 lacks this call, and counts its reserved memory as used.
    with contextlib.suppress(pynvml.NVMLError):
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle, version=pynvml.nvmlMemory_v2)
        return _Memory(memory.total, memory.reserved, memory.free)
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_NOT_SUPPORTED:
            return None
        raise
    return _Memory(memory.total, 0, memory.free)


def _use_by_pid(handle: Any) -> dict[int, int]:
    """Return each process's bytes on a GPU. In a container the ids may be those of the host."""
    try:
        processes = pynvml.nvmlDeviceGetComputeRunningProcesses(handle)
    except pynvml.NVMLError:
        return {}
    return {process.pid: process.usedGpuMemory or 0 for process in processes}


def _use_by_visible(handle: Any) -> int:
    """Return the bytes that a GPU holds for the processes that this worker can see."""
    return sum(size for pid, size in _use_by_pid(handle).items() if os.path.exists(f"/proc/{pid}"))


def _with_size(gpu: Gpu, declared: int) -> Gpu:
    """Return a GPU with the size that was declared for it, if one was."""
    if not declared:
        return gpu
    unusable = max(0, declared - gpu.usable) if gpu.memory else 0
    return Gpu(gpu.index, declared, gpu.uuid, unusable)


def _visible_among(gpus: list[Gpu], mask: str | None) -> list[Gpu]:
    """Apply a mask as CUDA does: it has numbers or starts of UUIDs, and ends at a wrong one.

    CUDA numbers only the GPUs that it can open.
    """
    if mask is None:
        return gpus
    chosen = []
    for word in map(str.strip, mask.split(",")):
        named = [
            gpu
            for number, gpu in enumerate(gpus)
            if word == str(number) or (word.startswith("GPU-") and gpu.uuid.startswith(word))
        ]
        if len(named) != 1:
            break
        chosen += named
    return [gpu for gpu in gpus if gpu in chosen]
