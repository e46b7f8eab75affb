"""Sweeps of real training scripts, beside xargs, GNU parallel, HyperQueue and Hydra's joblib."""

import itertools
import json
import shutil
from importlib.util import find_spec

from benchmarks.comparisons.launchers import (
    SCRIPTS,
    DynamoJobyard,
    HydraJoblib,
    HyperQueue,
    Jobyard,
    Parallel,
    UntunedXargs,
    Xargs,
    available,
    started,
)
from tests.support.cluster import REPOSITORY

DIGITS, PYTORCH = "digits sweep, seconds", "PyTorch sweep, seconds"
SECOND = "Jobyard, second sweep"
CACHED, README = "a cached sweep, ms", "the README's"

LAUNCHERS = [Jobyard, Xargs, UntunedXargs, Parallel, HyperQueue, HydraJoblib]
SEEDS, OTHER_SEEDS = {"seed": ["0", "1"]}, {"seed": ["2", "3"]}
DIGITS_SCRIPT = REPOSITORY / "examples" / "digits" / "train.py"
DIGITS_GRID = {"lr": ["0.001", "0.003", "0.01"], "alpha": ["1e-4", "1"]}
PYTORCH_GRID = {"lr": ["0.001", "0.003", "0.01"]}
README_GRID = {"lr": [".001", ".01"], "alpha": ["1e-4", "1"]}
README_FLAGS = ["-n", "digits", "-m", r"acc=acc (\S+)"]


def measure(figures):
    measure_digits(figures)
    measure_pytorch(figures)


def measure_digits(figures):
    script = SCRIPTS / "instant_train.py" if figures.quick else DIGITS_SCRIPT
    _compare(figures, DIGITS, script, DIGITS_GRID)
    _repeat_from_cache(figures, script)


def measure_pytorch(figures):
    if find_spec("torch"):
        _compare(figures, PYTORCH, SCRIPTS / "torch_train.py", PYTORCH_GRID, [DynamoJobyard])
    else:
        print("The PyTorch sweep is left out: torch is not installed.")


def _compare(figures, measure, script, grid, more_launchers=()):
    """Let the launchers take turns at a sweep, and require the same accuracies of them all."""
    first, second = (_sized(figures, grid | seeds) for seeds in (SEEDS, OTHER_SEEDS))
    with started(Xargs) as launcher:  # This also brings the libraries into the page cache.
        shutil.copy(script, "train.py")
        expected_of_second = _accuracies(launcher.sweep(second)[1])
    found, launchers = [], available([*LAUNCHERS, *more_launchers], figures.quick)
    for _, kind in itertools.product(figures.turns(), launchers):
        with started(kind) as launcher:
            shutil.copy(script, "train.py")
            seconds, outputs = launcher.sweep(first)
            found.append((kind.name, _accuracies(outputs)))
            assert found[-1][1] == found[0][1], found
            figures.add(measure, kind.name, seconds)
            if kind is Jobyard:
                seconds, outputs = launcher.sweep(second)
                assert _accuracies(outputs) == expected_of_second
                figures.add(measure, SECOND, seconds)


def _repeat_from_cache(figures, script):
    grid = _sized(figures, README_GRID)
    with started(Jobyard) as launcher:
        shutil.copy(script, "train.py")
        expected = _accuracies(launcher.sweep(grid, README_FLAGS)[1])
        for _ in figures.turns():
            seconds, outputs = launcher.sweep(grid, README_FLAGS, cached=True)
            assert _accuracies(outputs) == expected
            figures.add(CACHED, README, 1000 * seconds)


def _sized(figures, grid):
    """Return the grid, or for a quick run only its first point, with one epoch."""
    if figures.quick:
        return {name: values[:1] for name, values in grid.items()} | {"epochs": ["1"]}
    return grid


def _accuracies(outputs):
    return [json.loads(output.splitlines()[-1])["acc"] for output in outputs]
