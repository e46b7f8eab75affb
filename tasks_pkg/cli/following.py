"""Waits for jobs, and shows their logs. Ctrl-C detaches from the jobs, which keep running."""

import contextlib
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import typer

from tasks_pkg.client.batch import Batch
from tasks_pkg.client.display.console import say
from tasks_pkg.client.job import Job
from tasks_pkg.model.states import Cause, Status
from tasks_pkg.model.values.text import one_line, printable, show_pairs
from tasks_pkg.scheduling.explain import explain_end
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.explain import warn_if_unserved
from tasks_pkg.service.reading import batch_logs, logs, query

_JOBS_NAMED = 20
_ERASE_LINE = "\r\x1b[K"


@contextlib.contextmanager
def detach_on_ctrl_c(jobs: Sequence[str] = ()) -> Iterator[None]:
    """On Ctrl-C, say that the jobs keep running, and exit with 130."""
    try:
        yield
    except KeyboardInterrupt:
        hint = f"jobyard stop {jobs[0]} stops it" if len(jobs) == 1 else "the jobs keep running"
        print(file=sys.stderr)
        say(f"Detached; {hint}.")
        raise typer.Exit(130) from None


def follow_log(connection: Connection, job: Job, tail: int | None = None) -> None:
    """Print a job's log as it arrives. On a terminal, a progress bar is redrawn in place."""
    status = job.status
    if status is Status.CREATED or (status is Status.QUEUED and not _starts_soon(connection, job)):
        say(job.why())
    is_bar_drawn = False
    for text, open_line in logs.follow(connection, job.id, tail):
        if is_bar_drawn:
            sys.stdout.write(_ERASE_LINE)
        sys.stdout.write(printable(text))
        is_bar_drawn = bool(open_line) and sys.stdout.isatty()
        if is_bar_drawn:
            bar = printable(open_line).rpartition("\n")[2]
            sys.stdout.write(bar[: shutil.get_terminal_size().columns - 1])
        sys.stdout.flush()


def print_batch_logs(connection: Connection, batch: str, tail: int | None, *, follow: bool) -> None:
    """Print the logs of a batch's jobs, with each line after its job's label."""
    read = batch_logs.follow if follow else batch_logs.read
    with detach_on_ctrl_c():
        for label, text in read(connection, batch, tail):
            print(printable(f"{label} | {text}"), flush=follow)


def wait_for_jobs(connection: Connection, jobs: Sequence[str], timeout: float | None) -> None:
    """Wait for jobs. If any does not complete in time, say why and exit with 1."""
    until = None if timeout is None else time.monotonic() + timeout
    if timeout is None:
        warn_if_unserved(connection, jobs)
    all_completed = True
    for job_id in jobs:
        job = Job(connection, job_id)
        has_ended = job.wait(None if until is None else max(0, until - time.monotonic()))
        if job.status is Status.COMPLETED:
            continue
        all_completed = False
        record = query.get_record(connection, job_id)
        title = f"Job {job_id}"
        if params := show_pairs(record.spec.params):
            title += f" ({one_line(params, 200)})"
        if has_ended:
            say(f"{title}: {explain_end(record)}")
        else:
            say(f"{title} has not ended yet: {job.why()}")
    if not all_completed:
        raise typer.Exit(1)


def wait_for_batch(
    connection: Connection, batch: Batch, timeout: float | None, pause_file: Path | None = None
) -> None:
    """Show a batch's progress. If any job does not complete in time, say why and exit with 1."""
    batch.wait(timeout, pause_file=pause_file)
    other_statuses = [status for status in Status if status is not Status.COMPLETED]
    incomplete = query.batch_members(connection, batch.id, other_statuses)
    if len(incomplete) > _JOBS_NAMED:
        say(f"{len(incomplete):,} jobs did not complete, among them:")
    wait_for_jobs(connection, incomplete[:_JOBS_NAMED], 0)


def report_end(connection: Connection, job: Job, *, log_shown: bool) -> None:
    """Wait for a job, say how it ended unless it simply completed, and exit with 1 if it did not.

    A log ends with the cause of a failure, so that is not repeated if the log was shown.
    """
    job.wait()
    if job.cached:
        say(job.why())
    elif job.status is Status.FAILED and log_shown and job.attempts[-1].cause is not Cause.LOST:
        say(f"Job {job.id} failed.")
        raise typer.Exit(1)
    wait_for_jobs(connection, [job.id], 0)


def _starts_soon(connection: Connection, job: Job) -> bool:
    return any(job.status is not Status.QUEUED for _ in connection.changes([job.id], 1))
