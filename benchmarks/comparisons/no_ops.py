"""The cost of a command that does nothing, beside HyperQueue, xargs and GNU parallel."""

import itertools

from benchmarks.comparisons import peers
from benchmarks.comparisons.launchers import (
    HyperQueue,
    Jobyard,
    Parallel,
    Xargs,
    available,
    started,
)

COMMANDS = "no-op commands a second"
LAUNCHERS = [Jobyard, HyperQueue, Xargs, Parallel]


def measure(figures):
    commands, functions = figures.size(1000), figures.size(60)
    for _, kind in itertools.product(figures.turns(), available(LAUNCHERS, figures.quick)):
        with started(kind) as launcher:
            launcher.no_ops(figures.size(20))
            figures.add(COMMANDS, kind.name, commands / launcher.no_ops(commands))
            if kind is HyperQueue:
                figures.add(peers.JOBS, kind.name, functions / launcher.no_op_functions(functions))
