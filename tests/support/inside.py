"""What test jobs run. Jobs import this module, so it needs only the standard library."""

import os
import time
from pathlib import Path

from tasks_pkg import current_job


class Gate:
    """A folder through which a test sees how far a job has come, and lets it go on."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def mark(self, name, value=None):
        with open(self.folder / name, "a") as file:
            file.write(f"{os.getpid() if value is None else value}\n")

    def marks(self, name):
        path = self.folder / name
        return path.read_text().split() if path.exists() else []

    def reached(self, name="started", times=1):
        """The process id or the value of that arrival."""
        until(lambda: len(self.marks(name)) >= times, what=f"{name} x{times}")
        mark = self.marks(name)[times - 1]
        return int(mark) if mark.isdigit() else mark

    def open(self):
        self.mark("open")

    def wait(self):
        self.mark("started")
        until(lambda: self.marks("open"), timeout=80)

    @property
    def until_open(self):
        """A shell command that ends when the gate is opened."""
        return f"until [ -e {self.folder}/open ]; do sleep 0.05; done"


def until(condition, timeout=45, what=None):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout} s in vain for {what or condition}")
        time.sleep(0.02)
    return value


def ended(job):
    job.wait()
    return job


def causes(job):
    return [attempt.cause for attempt in job.attempts]


def held(gate):
    gate.wait()
    gate.mark("finished")
    return current_job().attempt


def echo(value=None):
    return value


def leave_mark(gate, value):
    gate.mark("order", value)


def fail():
    raise ValueError("bad value")


def uses_rare_package(number=0):
    import rare_package

    return rare_package.VALUE + number
