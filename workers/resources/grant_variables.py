"""Chooses the environment variables that keep a job's libraries within its grant."""

import math
import os
from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

from tasks_pkg.model.resources import WHOLE, Grant
from tasks_pkg.runtime.tracing.jobyard_threads import SHARE_VARIABLE

_THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "LOKY_MAX_CPU_COUNT",  # joblib's and scikit-learn's n_jobs=-1
)
_SHARED_THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "LOKY_MAX_CPU_COUNT",
)
"""These are for a job that has asked for no CPUs, and so must stay free to choose for itself.

Each BLAS and NumExpr follow the first, but their own variables would beat a script that sets it.
Numba's would make `numba.set_num_threads` fail.
"""
_GROW_ON_DEMAND = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
"""Without these, JAX and TensorFlow take most of a GPU as they start."""


class GrantVariables(NamedTuple):
    """Holds the variables for one grant."""

    defaults: dict[str, str]
    """The job's own `env` may override these."""
    gpus: dict[str, str]
    """These select the granted GPUs, and cannot be overridden."""

    @classmethod
    def of(cls, grant: Grant, cuda_mask: Callable[[Iterable[str]], str]) -> "GrantVariables":
        defaults, gpus = {}, {}
        if grant.cpus:
            defaults = dict.fromkeys(_THREAD_COUNTS, str(math.ceil(grant.cpus)))
        if any(share != WHOLE for share in grant.gpus.values()):
            defaults |= _GROW_ON_DEMAND
        if grant.gpus:
            gpus["CUDA_VISIBLE_DEVICES"] = cuda_mask(grant.gpus)
            # By default CUDA numbers the GPUs by speed. This makes it number them as NVML does.
            gpus["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
        return cls(defaults, gpus)


def shared_thread_variables(threads: int, own: Container[str]) -> dict[str, str]:
    """Return the variables for a share of the cores, except the job's `own` and the worker's."""
    names = [name for name in _SHARED_THREAD_COUNTS if name not in own and name not in os.environ]
    if "OMP_NUM_THREADS" in names:
        names.append(SHARE_VARIABLE)
    return dict.fromkeys(names, str(threads))
