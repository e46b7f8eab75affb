"""Stays with jobs until they end. Ctrl-C lets go of them, and they run on."""

import contextlib
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import typer

from tasks_pkg.client.batch import Batch
from tasks_pkg.client.console import say
from tasks_pkg.client.job import Job
from tasks_pkg.model.states import Cause, Status
from tasks_pkg.model.values.text import one_line, printable, show_pairs
from tasks_pkg.scheduling.explain import explain_end
from tasks_pkg.service import logs

_NAMED = 20


@contextlib.contextmanager
def detachable(jobs: Sequence[Job]) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        what = f"jobyard stop {jobs[0].id} stops it" if len(jobs) == 1 else "the jobs go on"
        print(file=sys.stderr)
        say(f"Detached; {what}.")
        raise typer.Exit(130) from None


def follow_log(job: Job, tail: int | None = None) -> None:
    """Print the log as it comes. On a terminal, a progress bar is redrawn in place."""
    if job.status is Status.CREATED or (job.status is Status.QUEUED and not _starts_soon(job)):
        say(job.why())
    drawn = False
    for text, open_line in logs.follow(job._connection, job.id, tail):
        sys.stdout.write("\r\x1b[K" * drawn + printable(text))
        drawn = bool(open_line) and sys.stdout.isatty()
        if drawn:
            bar = printable(open_line).rpartition("\n")[2]
            sys.stdout.write(bar[: shutil.get_terminal_size().columns - 1])
        sys.stdout.flush()


def await_all(jobs: Sequence[Job], timeout: float | None) -> None:
    """Exit with 1 unless every job completes in time, naming those that do not."""
    until = None if timeout is None else time.monotonic() + timeout
    failed = False
    for job in jobs:
        ended = job.wait(None if until is None else max(0, until - time.monotonic()))
        if job.status is not Status.COMPLETED:
            failed = True
            record = job._record()
            point = (
                f" ({one_line(pairs, 200)})" if (pairs := show_pairs(record.spec.params)) else ""
            )
            why = f": {explain_end(record)}" if ended else f" has not ended yet: {job.why()}"
            say(f"Job {job.id}{point}{why}")
    if failed:
        raise typer.Exit(1)


def await_batch(batch: Batch, timeout: float | None, pause_file: Path | None = None) -> None:
    """The same, with progress shown meanwhile."""
    batch.wait(timeout, pause_file=pause_file)
    others = [
        job for status in Status if status is not Status.COMPLETED for job in batch._jobs(status)
    ]
    if len(others) > _NAMED:
        say(f"{len(others):,} jobs did not complete, among them:")
    await_all(others[:_NAMED], 0)


def tell_end(job: Job, *, log_shown: bool) -> None:
    """A log ends with the cause of a failure, so that is not said twice."""
    job.wait()
    if job.cached:
        say(job.why())
    elif job.status is Status.FAILED and log_shown and job.attempts[-1].cause is not Cause.LOST:
        say(f"Job {job.id} failed.")
        raise typer.Exit(1)
    await_all([job], 0)


def _starts_soon(job: Job) -> bool:
    changes = job._connection.changes([job.id], 1)
    return any(store.records.state(job.id).status is not Status.QUEUED for store in changes)
