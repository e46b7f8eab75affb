"""Lays out an attempt's folder with the project, the job's inputs and its earlier files."""

import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache

from tasks_pkg.cache.upstream import full_key
from tasks_pkg.model.record import JobFile
from tasks_pkg.model.spec import Function
from tasks_pkg.project.unpack import space_for
from tasks_pkg.runtime import legacy, messages, protocol
from tasks_pkg.runtime.messages import Kind, Message
from workers.attempt.attempt import Attempt
from workers.attempt.cache_recorder import CacheRecorder
from workers.attempt.dependencies import Dependencies
from workers.attempt.read_tracker import ReadTracker
from workers.health.health import Part
from workers.output.buffer import OutputBuffer
from workers.workspace.job_files import JobFiles
from workers.workspace.workdirs import Workdir
from workers.workspace.workspace import Workspace, bytes_of_code, lay_out

_SECONDS_TO_WAIT_FOR_ROOM = 30
_SECONDS_BETWEEN_LOOKS = 1


@dataclass(frozen=True)
class Prepared:
    """Holds a workspace in which the job can start, and the objects that follow what it does."""

    workspace: Workspace
    dependencies: Dependencies
    files: JobFiles
    cache_recorder: CacheRecorder
    read_tracker: ReadTracker | None
    """It is None if the cache does not need to know what the job reads."""


def prepare(attempt: Attempt, workdir: Workdir, output: OutputBuffer) -> Prepared:
    """Make the workspace ready. If the attempt is stopped meanwhile, some files may be missing."""
    spec, home = attempt.spec, attempt.settings.home
    earlier_files = _earlier_files(attempt)
    with _disk_space(attempt, workdir, earlier_files, output):
        workspace = lay_out(workdir, spec, attempt.store, home)
        dependencies = _provide_dependencies(attempt, workspace)

        key = full_key(spec, dependencies.upstream)
        cache_recorder = CacheRecorder(attempt.record, attempt.writer, key, home)
        cache_recorder.note_input_key()

        files = _restore_files(attempt, workspace, earlier_files, output)
    read_tracker = None
    if spec.identity and not spec.options.version:
        read_tracker = ReadTracker(workspace, spec.origin.root)
    return Prepared(workspace, dependencies, files, cache_recorder, read_tracker)


def _earlier_files(attempt: Attempt) -> Mapping[str, JobFile]:
    output_name = attempt.record.state.output
    is_resumed = output_name != attempt.writer.token
    return attempt.store.outputs.files(output_name) if is_resumed else {}


def _disk_space(
    attempt: Attempt, workdir: Workdir, earlier_files: Mapping[str, JobFile], output: OutputBuffer
) -> AbstractContextManager[None]:
    """Reserve the space for the job's code and earlier files, after a short wait if that helps."""
    spec, settings = attempt.spec, attempt.settings
    deadline = time.monotonic() + min(_SECONDS_TO_WAIT_FOR_ROOM, settings.stall_limit / 2)
    restored = () if spec.options.in_place else earlier_files.values()
    bytes_of_files = space_for(file.content.size for file in restored if file.content)

    note_once = cache(output.note)

    def bytes_needed() -> int:
        return bytes_of_files + bytes_of_code(workdir, spec, attempt.store, settings.home)

    def pause() -> bool:
        note_once(f"It waits for disk space in {settings.home}.")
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
    earlier_files: Mapping[str, JobFile],
    output: OutputBuffer,
) -> JobFiles:
    uploads = attempt.uploads("file", attempt.settings.redis_files_limit)
    files = JobFiles(workspace, attempt.writer, uploads, attempt.file_store, output.note)
    if earlier_files:
        files.restore(
            earlier_files,
            overwrite=not attempt.spec.options.in_place,
            is_stopped=attempt.stop_token.is_stopped,
        )
    return files
