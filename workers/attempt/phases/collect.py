"""Finds what the job read, and uploads the files that it wrote."""

import contextlib
from dataclasses import dataclass

from tasks_pkg.model.reads import Reads
from workers.attempt.phases.prepare import Prepared
from workers.attempt.phases.run import Ran
from workers.workspace.workdirs import Workdir


@dataclass(frozen=True)
class Collected:
    """Says what was found in the workspace after the job."""

    reads: Reads | None = None
    """It is None if the job's reads were not tracked, or could not be found out."""
    upload_problems: tuple[str, ...] = ()
    """Each names a file that could not be uploaded, and gives the reason."""


def collect(prepared: Prepared, ran: Ran, workdir: Workdir) -> Collected:
    """Compare the workspace with the snapshot, and keep what the job has added or changed."""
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
    upload_problems = prepared.files.collect(diff.added | diff.changed)
    if execution.ended_cleanly:
        workdir.allow_reuse(diff)
    return Collected(reads, tuple(upload_problems))
