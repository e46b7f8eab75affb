"""Finds what the job read, and uploads the files that it wrote."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.reads import Reads
from tasks_pkg.model.states import Cause
from tasks_pkg.runtime.tracing import jobyard_tracer as tracer
from workers.attempt.cache_recorder import CacheRecorder
from workers.attempt.phases.prepare import Prepared
from workers.attempt.phases.run import Execution, Ran
from workers.attempt.tracing.copied_links import warn_of_writes
from workers.attempt.tracing.live_code import LiveCode
from workers.attempt.tracing.missed_files import MissedFiles
from workers.attempt.tracing.read_tracker import ReadTracker
from workers.attempt.tracing.shell import ShellText
from workers.attempt.tracing.trace import Trace
from workers.checkpoints import keeping
from workers.checkpoints.syncing import sync_last_in_place
from workers.output.buffer import OutputBuffer
from workers.pool_errors import CANNOT_RECORD
from workers.saved_files.job_files import FileChoice
from workers.workspace.project_copy import TreeDiff
from workers.workspace.workdirs import Workdir

_MAX_WARNINGS_OF_A_KIND = 5


@dataclass(frozen=True)
class Collected:
    """Says what was found in the workspace after the job."""

    reads: Reads | None = None
    """It is None if the job's reads were not tracked, or could not be found out."""
    problem: str | None = None
    """It says why the job's files were not all kept, if they were not."""
    warnings: tuple[str, ...] = ()
    """They say how the job may have run otherwise than it would have for its submitter."""


def collect(prepared: Prepared, ran: Ran, workdir: Workdir, output: OutputBuffer) -> Collected:
    """Compare the workspace with the snapshot, and keep what the job has added or changed."""
    try:
        return _collect(prepared, ran, workdir, output)
    except CANNOT_RECORD:
        raise
    except (JobyardError, OSError) as error:
        output.note(f"Its files were not all kept: {error}")
        return Collected(problem=str(error))


def _collect(prepared: Prepared, ran: Ran, workdir: Workdir, output: OutputBuffer) -> Collected:
    execution, copy = ran.execution, prepared.workspace.copy
    if execution is None:
        # The earlier files may be only partly restored, and the rest would seem deleted.
        return Collected()
    prepared.cache_recorder.note_inputs_at_end()
    of_imports = tuple(prepared.imports.warnings())
    if copy is None:
        if prepared.file_rules:
            choice = _choose_files(prepared, Cause(ran.report.cause), execution, output)
            sync_last_in_place(prepared.file_rules, prepared.files, choice)
        return Collected(warnings=(*of_imports, *_finish_logs(prepared, ())))

    diff = copy.diff()
    of_logs = _finish_logs(prepared, sorted(diff.added | diff.changed))
    found = Collected()
    if prepared.trace:
        with contextlib.suppress(OSError):
            found = _examine(prepared.trace, prepared.cache_recorder, execution, diff)
    writes = warn_of_writes(prepared.origin, prepared.workspace, diff)
    warnings = *islice(writes, _MAX_WARNINGS_OF_A_KIND), *found.warnings, *of_imports, *of_logs
    found = replace(found, warnings=warnings)
    cause = Cause(ran.report.cause)
    # These are for an attempt that resumes this one. A cache entry gathers its own.
    if found.reads and cause is not Cause.COMPLETED:
        found = replace(found, reads=found.reads | Reads(imported=prepared.imports.imported()))
    upload_problems = prepared.files.collect(
        diff, _choose_files(prepared, cause, execution, output)
    )
    if prepared.file_rules:
        of_files = prepared.file_rules.warnings(prepared.files.kept(), cause)
        found = replace(found, warnings=(*warnings, *islice(of_files, _MAX_WARNINGS_OF_A_KIND)))
    # A job that may be resumed leaves its folder's path free for its next attempt.
    if execution.ended_cleanly and (cause is Cause.COMPLETED or cause.spoils_output):
        workdir.allow_reuse(diff)
    if upload_problems:
        return replace(found, problem=f"{upload_problems[0][-300:]}. Its other files are kept.")
    return found


def _choose_files(
    prepared: Prepared, cause: Cause, execution: Execution, output: OutputBuffer
) -> FileChoice:
    rules, workspace = prepared.file_rules, prepared.workspace
    if rules is None:
        return FileChoice()
    if cause is Cause.COMPLETED:
        return keeping.choose_after_completion(rules)
    stored = prepared.files.kept()
    return keeping.choose_after_interruption(
        rules, workspace, stored, execution.cut_short, output.note
    )


def _finish_logs(prepared: Prepared, written: Iterable[str]) -> list[str]:
    """Read the last of what the job's loggers wrote, and return any warnings about it."""
    warnings = prepared.log_follower.finish(written) if prepared.log_follower else []
    return warnings[:_MAX_WARNINGS_OF_A_KIND]


def _examine(
    trace: Trace, cache_recorder: CacheRecorder, execution: Execution, diff: TreeDiff
) -> Collected:
    """Find what the job has read, and what it has missed or taken from elsewhere."""
    used = (diff.read | diff.changed) & trace.copy.manifest.entries.keys()
    scripts, started = [*used, *trace.workspace.configs], trace.notes[tracer.STARTED]
    shell = ShellText(execution.launch, trace.workspace.root, scripts, started)
    live = LiveCode(trace, shell)
    warnings = (
        *islice(MissedFiles(trace, shell, diff).warnings(), _MAX_WARNINGS_OF_A_KIND),
        *islice(live.warnings(), _MAX_WARNINGS_OF_A_KIND),
    )
    if not trace.for_cache:
        return Collected(warnings=warnings)
    reads = ReadTracker(trace, shell).collect(diff, execution.preloaded)
    reads |= Reads(
        live=tuple(live.read_from_originals),
        unshipped=(*cache_recorder.uncovered(live.unshipped), *live.unshipped_beside_source(diff)),
        untraced=live.untraced_python,
    )
    return Collected(reads, warnings=warnings)
