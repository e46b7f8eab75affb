"""Lays out an attempt's folder with the project, the job's inputs and its earlier files."""

import time
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tasks_pkg.cache.upstream import full_key
from tasks_pkg.curves.history import History
from tasks_pkg.job_inputs.dependencies import Dependencies
from tasks_pkg.model.record import JobFile
from tasks_pkg.model.spec import Function, Origin
from tasks_pkg.project.unpack import space_for
from tasks_pkg.runtime.wire import legacy, messages, protocol
from tasks_pkg.runtime.wire.messages import Kind, Message
from tasks_pkg.store.outputs.layout import SavedWorkspace
from workers.attempt.attempt import Attempt
from workers.attempt.cache_recorder import CacheRecorder
from workers.attempt.tracing.import_tracker import ImportTracker
from workers.attempt.tracing.trace import Trace
from workers.checkpoints.file_rules import FileRules
from workers.checkpoints.resuming import resume_words
from workers.health.health import Part
from workers.launchers.launcher import Provided
from workers.output.auto.feed import CurveFeed
from workers.output.auto.follower import LogFollower
from workers.output.buffer import OutputBuffer
from workers.saved_files.file_times import filesystem_now, fit_to_clock
from workers.saved_files.job_files import JobFiles
from workers.saved_files.kept_files import KeptFiles
from workers.saved_files.restoring import Restorer
from workers.workspace.workdirs import Workdir
from workers.workspace.workspace import Workspace, bytes_of_code, lay_out, with_editables

_SECONDS_TO_WAIT_FOR_ROOM = 30
_SECONDS_BETWEEN_LOOKS = 1


@dataclass(frozen=True)
class Prepared:
    """Holds a workspace in which the job can start, and the objects that follow what it does."""

    origin: Origin
    provided: Provided
    workspace: Workspace
    dependencies: Dependencies
    files: JobFiles
    cache_recorder: CacheRecorder
    imports: ImportTracker
    trace: Trace | None
    """It is None if nobody needs to know what the job reads or looks for."""
    log_follower: LogFollower | None
    """It is None if the job wants no metrics from its own loggers."""
    file_rules: FileRules | None
    """It is None if the job has no option that concerns its files."""
    resume_words: list[str]


def prepare(
    attempt: Attempt, provided: Provided, workdir: Workdir, output: OutputBuffer
) -> Prepared:
    """Make the workspace ready. If the attempt is stopped meanwhile, some files may be missing."""
    spec, home = attempt.spec, attempt.settings.home
    saved = _saved_workspace(attempt)
    with _disk_space(attempt, workdir, saved, output):
        fitted = fit_to_clock(saved, filesystem_now(workdir.folder)) if saved.entries else saved
        workspace = lay_out(workdir, spec, attempt.store, home, fitted.dates)
        if provided.has_request and spec.environment and spec.environment.editables:
            workspace = with_editables(workspace, spec.environment.editables, attempt.store, home)
        dependencies = _provide_dependencies(attempt, workspace)

        key = full_key(spec, dependencies.upstream)
        imports = ImportTracker(spec, provided, workspace.folder, attempt.store.blobs, home)
        cache_recorder = CacheRecorder(attempt.record, attempt.writer, key, imports, home)
        attempt.writer.note_environment(attempt.number, provided.ran_with)
        cache_recorder.note_inputs_at_start()

        files = _restore_files(attempt, workspace, saved, fitted, output)
    trace = Trace.if_needed(workspace, attempt.record)
    return Prepared(
        spec.origin,
        provided,
        workspace,
        dependencies,
        files,
        cache_recorder,
        imports,
        trace,
        _log_follower(attempt, workspace, files, output),
        FileRules(spec.options, workspace) if FileRules.has_any(spec.options) else None,
        resume_words(attempt.record, workspace, files.kept(), output.note),
    )


def earlier_folder(attempt: Attempt) -> Path | None:
    """Return the folder in which a resumed job wrote the files that it gets back."""
    output_name = _earlier_output(attempt)
    if output_name is None or attempt.spec.options.in_place:
        return None
    return attempt.store.outputs.folder(output_name)


def _saved_workspace(attempt: Attempt) -> SavedWorkspace:
    output_name = _earlier_output(attempt)
    return attempt.store.outputs.workspace(output_name) if output_name else SavedWorkspace()


def _earlier_output(attempt: Attempt) -> str | None:
    output_name = attempt.record.state.output
    return None if output_name == attempt.writer.token else output_name


def _disk_space(
    attempt: Attempt, workdir: Workdir, saved: SavedWorkspace, output: OutputBuffer
) -> AbstractContextManager[None]:
    """Reserve the space for the job's code and earlier files, after a short wait if that helps."""
    spec, settings = attempt.spec, attempt.settings
    deadline = time.monotonic() + min(_SECONDS_TO_WAIT_FOR_ROOM, settings.stall_limit / 2)
    restored = () if spec.options.in_place else saved.entries.values()
    files = (entry for entry in restored if isinstance(entry, JobFile))
    bytes_of_files = space_for(file.content.size for file in files if file.content)

    note_once = cache(output.note)

    def bytes_needed() -> int:
        return bytes_of_files + bytes_of_code(workdir, spec, attempt.store, settings.home)

    def pause() -> bool:
        note_once(f"It waits for disk space in {settings.home / 'work'}.")
        output.start_sending()
        attempt.stop_token.await_cause(_SECONDS_BETWEEN_LOOKS)
        is_in_vain = attempt.stop_token.is_stopped() or Part.DISK in attempt.health.problems
        return not is_in_vain and time.monotonic() < deadline

    return attempt.disk.reserve(bytes_needed, pause)


def _provide_dependencies(attempt: Attempt, workspace: Workspace) -> Dependencies:
    """Write the dependencies' results, and what `current_job()` tells of them and the configs."""
    spec = attempt.spec
    dependencies = Dependencies(attempt.store, attempt.file_store, spec, workspace.folder)
    if isinstance(spec.target, Function):
        dependencies.write_results()
    if spec.options.configs or spec.after:
        context = spec.options.configs, dependencies.describe()
        folder = str(workspace.folder)
        messages.write_file(f"{folder}/{protocol.CONTEXT}", Message(Kind.CONTEXT, context))
        legacy.write_context(folder, context)
    return dependencies


def _restore_files(
    attempt: Attempt,
    workspace: Workspace,
    saved: SavedWorkspace,
    fitted: SavedWorkspace,
    output: OutputBuffer,
) -> JobFiles:
    """Restore what earlier attempts have `saved`, with the times that are `fitted` to this node."""
    store = attempt.file_store
    uploads = attempt.uploads("file", attempt.settings.redis_files_limit)
    kept = KeptFiles(saved, workspace, attempt.writer, uploads, store)
    not_restored: set[str] = set()
    if saved.entries:
        # The store gets the new times too, in case the job saves only some files and is then lost.
        kept.retime(fitted)
        restorer = Restorer(workspace, store, output.note, attempt.stop_token.is_stopped)
        not_restored = restorer.restore(kept)
    return JobFiles(workspace, kept, not_restored, uploads, output.note)


def _log_follower(
    attempt: Attempt, workspace: Workspace, files: JobFiles, output: OutputBuffer
) -> LogFollower | None:
    record, options = attempt.record, attempt.spec.options
    if not options.auto_metrics:
        return None

    def read_history(metric: str) -> History:
        stored = attempt.store.curves.of_job(record.state, metric)
        return stored.whole(attempt.file_store) if stored else History()

    follower = LogFollower(
        workspace, CurveFeed(output, record.curves, read_history, options.metrics)
    )
    follower.skip_restored(files.kept())
    return follower
