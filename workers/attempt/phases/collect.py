"""Finds what the job read, and uploads the files that it wrote."""

import contextlib
from dataclasses import dataclass

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.reads import Reads
from workers.attempt.phases.prepare import Prepared
from workers.attempt.phases.run import Ran
from workers.output.buffer import OutputBuffer
from workers.pool_errors import CANNOT_RECORD
from workers.workspace.workdirs import Workdir


@dataclass(frozen=True)
class Collected:
    """Says what was found in the workspace after the job."""

    reads: Reads | None = None
    """It is None if the job's reads were not tracked, or could not be found out."""
    problem: str | None = None
    """It says why the job's files were not all kept, if they were not."""


def collect(prepared: Prepared, ran: Ran, workdir: Workdir, output: OutputBuffer) -> Collected:
    """Compare the workspace with the snapshot, and keep what the job has added or changed."""
    try:
        return _collect(prepared, ran, workdir)
    except CANNOT_RECORD:
        raise
    except (JobyardError, OSError) as error:
        output.note(f"Its files were not all kept: {error}")
        return Collected(problem=str(error))


def _collect(prepared: Prepared, ran: Ran, workdir: Workdir) -> Collected:
    execution, copy = ran.execution, prepared.workspace.copy
    if execution is None:
        # The earlier files may be only partly restored, and the rest would seem deleted.
        return Collected()
    prepared.cache_recorder.note_input_key()
    if copy is None:
        return Collected()

    diff = copy.diff()
    reads = None
    if prepared.read_tracker:
        with contextlib.suppress(OSError):
            reads = prepared.read_tracker.collect(
                diff, execution.launch, execution.preloaded_modules
            )
    upload_problems = prepared.files.collect(diff)
    if execution.ended_cleanly:
        workdir.allow_reuse(diff)
    if upload_problems:
        return Collected(reads, f"{upload_problems[0][-300:]}. Its other files are kept.")
    return Collected(reads)
