"""Runs a draft in this terminal."""

import contextlib
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator

from tasks_pkg.environments.images import find_runtimes
from tasks_pkg.local.services import NEUTRAL_FOLDER, here_command, service_env
from tasks_pkg.model import capabilities
from tasks_pkg.model.errors import InvalidInput, WrongState
from tasks_pkg.model.places import images
from tasks_pkg.model.places.systems import require_linux
from tasks_pkg.model.states import Status
from tasks_pkg.service.connection import Connection


def run_here(connection: Connection, job: str) -> None:
    """Run a draft with this terminal attached, and return when it has ended."""
    require_linux("Running a job here", "Use launch() to run it on the pool.")
    before = connection.store.records.state(job)
    if before.status is not Status.CREATED:
        raise WrongState(f"Only a draft can run here, and job {job} is {before.status}. Clone it.")
    capabilities.require_support(job, before.requires)
    runtimes = find_runtimes()
    if capabilities.missing(before.requires, capabilities.of_node(runtimes)):
        needed = images.name_runtimes(before.requires)
        raise InvalidInput(f"Job {job} has an image, and this machine has no {needed} to run it.")
    sys.stdout.flush()
    env = service_env(connection.settings)
    with _without_suspension():
        process = subprocess.Popen(here_command(job), env=env, cwd=NEUTRAL_FOLDER)
        # Ctrl-C reaches that process too, which stops the job and records it.
        while process.returncode is None:
            with contextlib.suppress(KeyboardInterrupt):
                process.wait()
    after = connection.store.records.state(job)
    if after.status is Status.CREATED and after.attempts == before.attempts:
        raise WrongState(f"Job {job} did not start. All that it depends on must have completed.")


@contextlib.contextmanager
def _without_suspension() -> Iterator[None]:
    """Ignore Ctrl-Z for a while.

    It would not reach the job, which would go on reading what is typed to the shell.
    """
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            previous_handler = signal.signal(signal.SIGTSTP, signal.SIG_IGN)
            stack.callback(signal.signal, signal.SIGTSTP, previous_handler)
        yield
