"""What the dashboard's test jobs run. Jobs import this module, so it needs only Jobyard."""

import math

from tasks_pkg import current_job
from tests.support.inside import until

SPIKE_STEP, SPIKE = 12_345, 77.0


def train(lr, seed=0, layers=2):
    """Its loss falls to `lr + seed / 100` in ten steps."""
    for step in range(10):
        current_job().log(step=step, loss=lr + seed / 100 + (9 - step), acc=step / 10 - lr)


def spiky(steps=20_000):
    for step in range(steps):
        current_job().log(step=step, loss=SPIKE if step == SPIKE_STEP else 2 + math.sin(step))


def diverge():
    for step, loss in enumerate([3, 2, 5, math.nan, math.inf]):
        current_job().log(step=step, loss=loss)


def repeat_steps():
    for loss in range(6):
        current_job().log(step=loss % 3, loss=loss)


def stepwise(gate, scale=1):
    """Logs and prints one more step for each mark "step" of the gate, until it is opened."""
    step = 0
    while until(lambda step=step: len(gate.marks("step")) >= step or gate.marks("open"), 250):
        if gate.marks("open"):
            return
        current_job().log(step=step, loss=scale * (step + 1))
        print(f"step {step} is done", flush=True)
        step += 1
