"""Stands in for NVML, as its API reference describes it. $FAKE_NVML names a JSON file of GPUs.

A GPU has `total`, and may have `reserved` by the driver, `used` by other processes, `processes` (id
to bytes, or null where the driver cannot tell), and an `error` that its queries fail with. One
that is `unified` shares the host's memory.

`init_error` fails nvmlInit, and `old_driver` takes away version 2 of the memory's figures.
"""

import json
import os
from pathlib import Path
from types import SimpleNamespace

NVML_ERROR_UNINITIALIZED = 1
NVML_ERROR_INVALID_ARGUMENT = 2
NVML_ERROR_NOT_SUPPORTED = 3
NVML_ERROR_NO_PERMISSION = 4
NVML_ERROR_DRIVER_NOT_LOADED = 9
NVML_ERROR_LIBRARY_NOT_FOUND = 12
NVML_ERROR_FUNCTION_NOT_FOUND = 13
NVML_ERROR_GPU_IS_LOST = 15
nvmlMemory_v2 = 0x02000028

_started = False


class NVMLError(Exception):
    def __init__(self, value):
        super().__init__(f"error {value}")
        self.value = value


def _state():
    if not _started:
        raise NVMLError(NVML_ERROR_UNINITIALIZED)
    return json.loads(Path(os.environ["FAKE_NVML"]).read_text())


def _gpu(handle):
    gpu = _state()["gpus"][handle]
    if "error" in gpu:
        raise NVMLError(gpu["error"])
    return gpu


def nvmlInit():
    global _started
    _started = True
    if error := _state().get("init_error"):
        _started = False
        raise NVMLError(error)


def nvmlDeviceGetCount():
    return len(_state()["gpus"])


def nvmlDeviceGetHandleByIndex(index):
    if index >= nvmlDeviceGetCount():
        raise NVMLError(NVML_ERROR_INVALID_ARGUMENT)
    if (error := _state()["gpus"][index].get("error")) == NVML_ERROR_NO_PERMISSION:
        raise NVMLError(error)
    return index


def nvmlDeviceGetUUID(handle):
    return f"GPU-{str(handle) * 8}-abcd"


def nvmlDeviceGetMemoryInfo(handle, version=None):
    if version and _state().get("old_driver"):
        raise NVMLError(NVML_ERROR_FUNCTION_NOT_FOUND)
    gpu = _gpu(handle)
    if gpu.get("unified"):
        raise NVMLError(NVML_ERROR_NOT_SUPPORTED)
    total, reserved = gpu["total"], gpu.get("reserved", 0)
    used = gpu.get("used", 0) + sum(filter(None, gpu.get("processes", {}).values()))
    free = total - reserved - used
    if version:
        return SimpleNamespace(total=total, reserved=reserved, used=used, free=free)
    return SimpleNamespace(total=total, used=used + reserved, free=free)


def nvmlDeviceGetComputeRunningProcesses(handle):
    processes = _gpu(handle).get("processes", {})
    return [SimpleNamespace(pid=int(pid), usedGpuMemory=used) for pid, used in processes.items()]
