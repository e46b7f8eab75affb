"""Carries one claimed attempt from an empty folder to its recorded outcome."""

import contextlib
import hashlib
import json
import os
import signal
import socket
from typing import BinaryIO

from tasks_pkg.cache.hashing import DIGEST_BYTES
from tasks_pkg.cache.upstream import full_key
from tasks_pkg.files.store import FileStore
from tasks_pkg.files.uploads import Uploads
from tasks_pkg.model.errors import JobyardError, PoolUnreachable
from tasks_pkg.model.reads import Reads
from tasks_pkg.model.record import Record, Stored
from tasks_pkg.model.spec import Command, Function
from tasks_pkg.model.states import Cause
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.text import one_line, printable
from tasks_pkg.model.values.to_json import numbers_in
from tasks_pkg.model.values.units import KB
from tasks_pkg.runtime import protocol
from tasks_pkg.runtime.protocol import Launch, Report
from tasks_pkg.runtime.tracing.sitecustomize import ON_GPU
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from tasks_pkg.store.attempts.writer import (
    AttemptWriter,
    Outcome,
    OutputDelta,
    Superseded,
)
from tasks_pkg.store.cache.entries import NewEntry
from workers.attempt import exit_status
from workers.attempt.cache_recorder import CacheRecorder
from workers.attempt.dependencies import Dependencies
from workers.attempt.process_monitor import ProcessMonitor
from workers.attempt.read_tracker import ReadTracker
from workers.launchers.host import packages
from workers.launchers.host.fork_servers import ForkServer
from workers.launchers.host.launch_plan import interpreter_for, plan_launch
from workers.launchers.host.preloads import Preloads, has_packages
from workers.output.buffer import STDERR, STDOUT, OutputBuffer
from workers.resources.allocation import Allocation
from workers.rpc.server import JobRpcServer, Requests
from workers.rpc.shard_proxy import ShardProxy
from workers.workspace.job_files import JobFiles
from workers.workspace.removal import discard
from workers.workspace.workdirs import WorkdirPool
from workers.workspace.workspace import Workspace

_INLINE_RESULT = 64 * KB
_LONGEST_TRACEBACK = 64 * KB


class Supervisor:
    def __init__(
        self,
        record: Record,
        writer: AttemptWriter,
        store: Store,
        settings: Settings,
        allocation: Allocation,
    ) -> None:
        self._record = record
        self._spec = record.spec
        self._writer = writer
        self._store = store
        self._file_store = FileStore(store.file_chunks)
        self._settings = settings
        self._allocation = allocation
        self._stop_token = allocation.stop_token
        self._short_on_gpu = False
        self._shard_proxy = ShardProxy(store, writer)
        self._stack = contextlib.ExitStack()
        self._reads: Reads | None = None
        self._pickle: tuple[BinaryIO, int] | None = None
        """The file that starts with the result or the exception, and the size of that."""

    def run(self, workdirs: WorkdirPool, preloads: Preloads, *, attached: bool) -> Cause | None:
        """Returns how the attempt ended, or None if it was superseded.

        An attached job shares this process's terminal.
        """
        self._attached = attached
        self._uncacheable_reason = (
            "It ran in a terminal, where a debugger may have changed it." * attached
        )
        try:
            with self._stack:
                outcome, delta = self._attempt(workdirs, preloads)
                ran_out = outcome.cause is Cause.OUT_OF_MEMORY
                peak_usage = self._allocation.peak_usage(ran_out=ran_out, on_gpu=self._short_on_gpu)
                self._writer.finish(outcome, peak_usage, delta)
        except Superseded:
            # The store has put there whatever we uploaded and it refused.
            with contextlib.suppress(JobyardError):
                self._store.outputs.empty_trash(self._file_store.delete)
            return None
        return outcome.cause

    def _attempt(self, workdirs: WorkdirPool, preloads: Preloads) -> tuple[Outcome, OutputDelta]:
        try:
            self._workdir = self._stack.enter_context(workdirs.borrow(self._spec.origin))
        except OSError as error:
            return Outcome(Cause.NOT_STARTED, _could_not("start", error)), OutputDelta()
        # A flood of output must not use up the room that the job's files need.
        uploads = self._uploads("log", self._settings.redis_files_limit // 10)
        self._output = OutputBuffer(
            self._record, self._writer, uploads, f"{self._workdir.folder}/log"
        )
        self._stack.callback(self._output.close)
        self._stack.callback(self._shard_proxy.close)
        report = None
        try:
            report = self._run_process(preloads)
            outcome = self._completed(report) if report.cause == Cause.COMPLETED else None
        except PoolUnreachable:
            raise
        except (JobyardError, OSError) as error:
            doing, cause = (
                ("keep its result", Cause.BAD_RESULT) if report else ("start", Cause.NOT_STARTED)
            )
            report, outcome, self._pickle = Report(cause, _could_not(doing, error)), None, None
        return outcome or self._not_completed(report), self._output.final_delta()

    def _run_process(self, preloads: Preloads) -> Report:
        spec = self._spec
        workspace = Workspace(self._workdir, spec, self._store, self._settings.home)
        dependencies = self._prepare(workspace)
        read_tracker = None
        if spec.identity and not spec.options.version:
            read_tracker = ReadTracker(workspace, spec.origin.root)
        # In a terminal, the job has whatever its user has there.
        defaults, ours = ({}, {}) if self._attached else self._allocation.variables()
        variables = defaults | spec.options.env | ours
        ours |= read_tracker.variables() if read_tracker else {}
        with (
            contextlib.closing(JobRpcServer(self._output, self._requests(dependencies))) as channel,
            preloads.borrow(
                spec, workspace, variables, lambda: self._stop_token.cause, self._output.note
            ) as fork_server,
        ):
            ours[protocol.CHANNEL_VARIABLE] = channel.name
            self._spare_report = protocol.spare_report(channel.name)
            self._stack.callback(discard, [self._spare_report])
            launch = plan_launch(
                self._record, workspace, dependencies, preloads.fork_servers.env, defaults, ours
            )
            if self._stop_token.cause:
                return self._judge(None)
            report = self._watch(fork_server, channel, launch)
            ended_cleanly = fork_server.idle
        if self._stop_token.superseded:
            raise Superseded
        changed = report.changed_variable or (
            self._allocation.has_set_threads and "OMP_NUM_THREADS"
        )
        preloads.learn(spec, report, changed or None)
        if changed and has_packages(fork_server.server_spec):
            self._uncacheable_reason = f"It set {changed} after packages were preloaded."
            self._output.note(f"{self._uncacheable_reason} Run it again, or use preload=False.")
        self._cache_recorder.note_input_key()
        if workspace.copy:
            diff = workspace.copy.diff()
            if read_tracker:
                with contextlib.suppress(OSError):
                    self._reads = read_tracker.collect(diff, launch, fork_server.readiness)
            self._files.collect(diff.added | diff.changed)
            self._workdir.diff = diff if ended_cleanly else None
        return report

    def _prepare(self, workspace: Workspace) -> Dependencies:
        spec, state = self._spec, self._record.state
        dependencies = Dependencies(self._store, spec, workspace.folder)
        if isinstance(spec.target, Function):
            dependencies.write_results()
        if spec.options.configs or spec.after:
            context = spec.options.configs, dependencies.describe()
            protocol.write(str(workspace.folder), protocol.CONTEXT, context)
        key = full_key(spec, dependencies.upstream)
        self._cache_recorder = CacheRecorder(self._record, self._writer, key, self._settings.home)
        self._cache_recorder.note_input_key()
        uploads = self._uploads("file", self._settings.redis_files_limit)
        self._files = JobFiles(
            workspace, self._writer, uploads, self._file_store, self._output.note
        )
        if state.output != self._writer.token:
            kept = self._store.outputs.files(state.output)
            self._files.restore(
                kept,
                overwrite=not spec.options.in_place,
                is_stopped=lambda: bool(self._stop_token.cause),
            )
        return dependencies

    def _requests(self, dependencies: Dependencies) -> Requests:
        return {
            "save": self._files.save,
            "files": dependencies.list_files,
            "fetch": dependencies.fetch,
            "begin_stage": self._allocation.begin_stage,
            "end_stage": self._allocation.end_stage,
            "find_shards": self._store.shards.resolve,
            "shards": self._shard_proxy.serve,
        }

    def _watch(self, fork_server: ForkServer, channel: JobRpcServer, launch: Launch) -> Report:
        folder, usage_sample = self._workdir.folder, self._allocation.usage_sample
        protocol.write(str(folder), protocol.LAUNCH, launch.flat())
        watch = ProcessMonitor(
            fork_server, self._output, channel, self._stop_token, attached=self._attached
        )
        usage_sample.fork_server = fork_server.process.pid
        code = watch.run(folder, self._spec.options, one_stream=launch.argv is None)
        usage_sample.close(fork_server.peak)
        return self._blame_memory(self._judge(code), code)

    def _judge(self, code: int | None) -> Report:
        if code in (-signal.SIGTERM, 128 + signal.SIGTERM):
            # An init system signals the whole tree, and the job may hear it before the worker.
            self._stop_token.await_cause(1)
        if self._stop_token.cause:
            return exit_status.interrupted(
                self._stop_token.cause, self._spec, self._record.worker or ""
            )
        for path in (f"{self._workdir.folder}/{protocol.REPORT}", self._spare_report):
            with contextlib.suppress(FileNotFoundError, ValueError):
                file = self._stack.enter_context(open(path, "rb", buffering=0))  # noqa: SIM115
                if os.fstat(file.fileno()).st_uid == os.geteuid():
                    report, size = protocol.read_report(file)
                    self._pickle = file, size
                    return report
        last_lines = self._output.last_lines
        if code == 0 and isinstance(self._spec.target, Command):
            return exit_status.command_result(last_lines[STDOUT])
        return exit_status.exited(code, last_lines[STDERR])

    def _blame_memory(self, report: Report, code: int | None) -> Report:
        """A failure, with its true cause if that was a shortage."""
        if not Cause(report.cause).is_error:
            return report
        shortage = self._workdir.folder / protocol.SHORTAGE
        self._short_on_gpu = shortage.exists() and shortage.read_text() == ON_GPU
        if report.cause == Cause.OUT_OF_MEMORY:
            how = "It was ended because the node was short."
        elif (
            code in (-signal.SIGKILL, 128 + signal.SIGKILL) and self._allocation.kernel_has_killed()
        ):
            how = "The kernel killed it."
        elif shortage.exists():
            how = report.detail
        else:
            return report
        figures = self._allocation.figures(on_gpu=self._short_on_gpu)
        return report._replace(cause=Cause.OUT_OF_MEMORY, detail=f"{figures} {how}")

    def _completed(self, report: Report) -> Outcome:
        if self._files.unread:
            raise JobyardError(f"{self._files.unread[0][-300:]}. Its other files are kept.")
        view = json.loads(report.view)
        numbers = numbers_in(view if isinstance(view, dict) else {"result": view})
        self._output.conclude(numbers, unless_logged=isinstance(self._spec.target, Function))
        result = self._result()
        entry = NewEntry(problem=self._uncacheable_reason)
        if self._shard_proxy.used:
            entry = NewEntry(problem="It used shards, which another run would find changed.")
        elif self._spec.identity and not self._uncacheable_reason:
            entry = self._cache_recorder.entry(self._store, report.signature, self._reads)
        return Outcome(
            Cause.COMPLETED,
            one_line(report.view, 200),
            report.view,
            result,
            digest=self._digest(result or report.view.encode()),
            packages=self._store.blobs.put_note(packages.installed(interpreter_for(self._spec))),
            entry=entry,
        )

    def _not_completed(self, report: Report) -> Outcome:
        cause = Cause(report.cause)
        if self._reads:
            self._writer.write_reads(len(self._record.state.attempts), self._reads)
        if not cause.is_error:
            self._output.note(report.detail)
            return Outcome(cause, report.detail)
        ending = self._output.ending()
        last_words = "\n".join([*ending.splitlines()[-5:], report.detail])
        left_out = self._workdir.copy.manifest.left_out if self._workdir.copy else {}
        stage = self._output.stages.blamed
        lines = [
            one_line(f"In the stage {stage!r}: " * bool(stage) + report.detail, 600),
            *map(printable, exit_status.hints(last_words, self._spec, left_out)),
        ]
        for line in lines[1:] if cause is Cause.EXCEPTION else lines:
            self._output.note(line)
        return Outcome(
            cause,
            "\n".join(lines),
            traceback=printable(report.traceback or ending)[-_LONGEST_TRACEBACK:],
            exception=self._pickle[0].read(self._pickle[1]) or None if self._pickle else None,
        )

    def _result(self) -> bytes | Stored | None:
        if self._pickle is None:
            return None
        file, size = self._pickle
        if size <= _INLINE_RESULT:
            return file.read(size)
        return self._uploads("result", limits.RESULT).put(file, size, "pickle", to_redis=True)

    def _digest(self, result: bytes | Stored) -> str:
        files = {
            name: [file.content and file.content.digest, file.link, file.executable]
            for name, file in sorted(self._files.kept.items())
        }
        data = result.digest.encode() if isinstance(result, Stored) else result
        listing = json.dumps([self._spec.origin.folder, files])
        return hashlib.sha256(listing.encode() + data).digest()[:DIGEST_BYTES].hex()

    def _uploads(self, kind: str, limit: int) -> Uploads:
        prefix = f"{self._writer.job}/{self._writer.token}/{kind}"
        return Uploads(self._store.file_chunks, self._settings, prefix, limit)


def _could_not(doing: str, error: Exception) -> str:
    return f"It could not {doing} on {socket.gethostname()}: {error}"
