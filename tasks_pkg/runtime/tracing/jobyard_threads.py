"""Divides a job's share of the cores among the workers that joblib or torchrun starts.

Both limit their workers' threads only if OMP_NUM_THREADS is not set, and otherwise pass it on.

Like `sitecustomize`, which imports it, this must suit any Python from 3.8 on, and import little.
"""

import os
import sys

SHARE_VARIABLE = "JOBYARD_THREADS"  # what the worker, and no user, has put in OMP_NUM_THREADS

_OPENMP = "OMP_NUM_THREADS"


def divide_share() -> None:
    """Give this process its part of the share, if it is such a worker."""
    share = os.environ.get(SHARE_VARIABLE)
    if not share or os.environ.get(_OPENMP) != share:
        return
    if any(word.endswith(".popen_loky_posix") for word in getattr(sys, "orig_argv", ())):
        os.environ[_OPENMP] = os.environ.get("MKL_NUM_THREADS", share)  # joblib has divided this.
    elif (ranks := os.environ.get("LOCAL_WORLD_SIZE", "")).isdecimal() and int(ranks):
        os.environ[_OPENMP] = str(max(1, int(share) // int(ranks)))
