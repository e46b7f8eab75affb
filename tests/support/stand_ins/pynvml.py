"""Stands in for NVML, as its API reference describes it. $FAKE_NVML names a JSON file of GPUs.

A GPU has `total`, and may have `used` by other processes, `processes` (id to bytes, or null where
the driver cannot tell), and an `error` that its queries fail with. `init_error` fails nvmlInit.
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
NVML_ERROR_GPU_IS_LOST = 15

_started = False


class NVMLError(Exception):
    def __init__(self, value):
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


def nvmlDeviceGetMemoryInfo(handle):
    gpu = _gpu(handle)
    used = gpu.get("used", 0) + sum(filter(None, gpu.get("processes", {}).values()))
    return SimpleNamespace(total=gpu["total"], used=used, free=gpu["total"] - used)


def nvmlDeviceGetComputeRunningProcesses(handle):
    processes = _gpu(handle).get("processes", {})
    return [SimpleNamespace(pid=int(pid), usedGpuMemory=used) for pid, used in processes.items()]
