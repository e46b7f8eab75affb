"""What the benchmarks share: a server with a project beside it, clocks, and a table of figures."""

import contextlib
import importlib
import os
import shutil
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

from tests.support.cluster import Cluster

SLOTS = 2


class Figures:
    """Samples by the name of a measure and of who was measured."""

    def __init__(self, quick, turns=3):
        self.quick = quick
        self._turns = 1 if quick else turns
        self.samples = defaultdict(list)

    def size(self, full):
        """A quick run only shows that everything works."""
        return max(2, full // 200) if self.quick else full

    def turns(self):
        return range(self._turns)

    def add(self, measure, who, value):
        self.samples[measure, who].append(value)
        print(f"{measure}: {who}: {value:,.4g}", file=sys.stderr, flush=True)

    def median(self, measure, who):
        found = self.samples.get((measure, who))
        return statistics.median(found) if found else None


@contextlib.contextmanager
def stage(fsync=None):
    """A pool with default settings and no worker yet, and its project as the working folder."""
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(contextlib.closing(Cluster(lease=20, period=1, fsync=fsync)))
        cluster.project = cluster.folder / "project"
        cluster.project.mkdir()
        shutil.copy(Path(__file__).with_name("calls.py"), cluster.project)
        stack.enter_context(contextlib.chdir(cluster.project))
        stack.callback(setattr, sys, "path", sys.path)
        sys.path = [
            os.getcwd(),
            *(path for path in sys.path if "-packages" in path or sys.base_prefix in path),
        ]
        sys.modules.pop("calls", None)
        cluster.calls = importlib.import_module("calls")
        yield cluster


@contextlib.contextmanager
def once_running(pipe):
    """Waits for `calls.wait_to_be_stopped`, and gives a function that waits for its death."""
    with open(pipe, "rb", buffering=0) as file:
        file.read(1)
        yield file.read


def timed(action, *args):
    """The seconds that it took, and what it gave."""
    began = time.perf_counter()
    result = action(*args)
    return time.perf_counter() - began, result


def median_ms(action, times):
    return 1000 * statistics.median(timed(action)[0] for _ in range(times))
