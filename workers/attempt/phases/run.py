"""Starts the job, serves it until its processes have ended, and finds out how it ended."""

import contextlib
import signal
from dataclasses import dataclass

from tasks_pkg.model.spec import Command
from tasks_pkg.model.states import Cause
from tasks_pkg.runtime.process_tree import processes
from tasks_pkg.runtime.wire import protocol
from tasks_pkg.runtime.wire.protocol import Launch, Report
from tasks_pkg.store.attempts.writer import Superseded
from workers.attempt.attempt import Attempt
from workers.attempt.chores import Chore, Chores
from workers.attempt.failure import exit_status
from workers.attempt.failure.diagnosis import diagnose
from workers.attempt.failure.out_of_memory import Shortage
from workers.attempt.phases.prepare import Prepared
from workers.attempt.process_monitor import ProcessMonitor
from workers.attempt.report_file import ReportFile, open_report
from workers.checkpoints import syncing
from workers.checkpoints.keeping import CutShort
from workers.launchers.launcher import JobProcess, LaunchRequest, Preloaded
from workers.output.auto import follower
from workers.output.buffer import STDOUT, OutputBuffer
from workers.output.masking import Mask
from workers.resources.grant_variables import GrantVariables
from workers.rpc.server import Handlers, JobRpcServer
from workers.rpc.shard_proxy import ShardProxy
from workers.workspace.removal import discard


@dataclass(frozen=True)
class Execution:
    """Describes how a job's process was started, and whether all of it is known to have ended."""

    launch: Launch
    preloaded: Preloaded
    ended_cleanly: bool
    cut_short: CutShort


@dataclass(frozen=True)
class Ran:
    """Says how the job ended."""

    report: Report
    execution: Execution | None = None
    """It is None if the attempt was stopped before the job started."""
    report_file: ReportFile | None = None
    """It has the pickled result or exception, if the job left a report of its own."""
    short_of_gpu_memory: bool = False
    uncacheable_reason: str | None = None


def run(
    attempt: Attempt, prepared: Prepared, output: OutputBuffer, cleanup: contextlib.ExitStack
) -> Ran:
    """Run the job. Its report's file stays open until `cleanup` ends."""
    stop_token, folder = attempt.stop_token, prepared.workspace.folder
    with contextlib.ExitStack() as running:
        shard_proxy = ShardProxy(attempt.store, attempt.writer, output.mask)
        running.callback(shard_proxy.close)
        rpc_server = JobRpcServer(
            output, _handlers(attempt, prepared, shard_proxy), attempt.clock.working
        )
        running.callback(rpc_server.close)
        fallback_report = protocol.fallback_report_path(rpc_server.address)
        cleanup.callback(discard, [fallback_report])

        request = _launch_request(attempt, prepared, rpc_server.address)
        with attempt.clock.excused():
            process = running.enter_context(
                attempt.launcher.open(request, stop_token.is_stopped, output.note)
            )
        if stop_token.cause:
            return Ran(_interrupted(attempt, stop_token.cause))
        code, cut_short = _watch(attempt, process, output, rpc_server, prepared)

        report_file = None
        if stop_token.cause:
            report = _interrupted(attempt, stop_token.cause)
        elif report_file := open_report([f"{folder}/{protocol.REPORT}", fallback_report], cleanup):
            report = _masked(report_file.report, output.mask)
        else:
            report = _report_from_exit(attempt, code, output)
        shortage = None
        if Cause(report.cause).is_error:
            report, shortage = diagnose(report, code, output, folder, attempt.allocation)
    if stop_token.superseded:
        raise Superseded

    uncacheable_reason = _review_preloading(attempt, process, report, output)
    if shard_proxy.was_used:
        uncacheable_reason = "It used shards, which another run would find changed."
    elif attempt.attached and not uncacheable_reason:
        uncacheable_reason = "It ran in a terminal, where a debugger may have changed it."
    execution = Execution(process.launch, process.preloaded, code is not None, cut_short)
    return Ran(report, execution, report_file, shortage is Shortage.GPU, uncacheable_reason)


def _handlers(attempt: Attempt, prepared: Prepared, shard_proxy: ShardProxy) -> Handlers:
    return {
        "save": prepared.files.save,
        "files": prepared.dependencies.list_files,
        "fetch": prepared.dependencies.fetch,
        "begin_stage": attempt.allocation.begin_stage,
        "end_stage": attempt.allocation.end_stage,
        "find_shards": attempt.store.shards.resolve,
        "shards": shard_proxy.serve,
        protocol.WAIT_REQUEST: attempt.lend_slot,
    }


def _launch_request(attempt: Attempt, prepared: Prepared, rpc_address: str) -> LaunchRequest:
    # In a terminal, the job has whatever threads and GPUs its user has there.
    granted = GrantVariables({}, {}) if attempt.attached else attempt.allocation.variables()
    return LaunchRequest(
        attempt.record,
        prepared.workspace,
        prepared.provided,
        default_variables=granted.defaults,
        gpu_variables=granted.gpus,
        trace_variables=prepared.trace.variables() if prepared.trace else {},
        rpc_address=rpc_address,
        dependency_result=prepared.dependencies.json_result,
        import_variables=prepared.imports.variables(),
        logger_variables=prepared.log_follower.variables() if prepared.log_follower else {},
        resume_words=prepared.resume_words,
        node_has_gpus=attempt.allocation.node_has_gpus,
        has_terminal=attempt.attached,
    )


def _watch(
    attempt: Attempt,
    process: JobProcess,
    output: OutputBuffer,
    rpc_server: JobRpcServer,
    prepared: Prepared,
) -> tuple[int | None, CutShort]:
    """Start the job and measure it. Return its exit code, and the files that we cut short.

    The code is None if the launcher lost the job.
    """
    chores = Chores(
        _chores(prepared, _file_sync(attempt, prepared, process, output)),
        attempt.clock.working,
        output.note,
    )
    monitor = ProcessMonitor(
        process,
        output,
        rpc_server,
        chores,
        attempt.stop_token,
        workspace_top=str(prepared.workspace.top),
        attached=attempt.attached,
    )
    usage = attempt.allocation.usage
    usage.start(process.pids)
    with contextlib.closing(chores):
        ended = monitor.run(attempt.spec.options, one_stream=process.launch.argv is None)
        usage.finish(ended.largest_process if ended else 0)
    if ended is None:
        return None, monitor.cut_short
    if exit_status.was_ended_by(signal.SIGTERM, ended.code):
        # An init system signals the whole tree, and the job may hear of it before the worker.
        attempt.stop_token.await_cause(1)
    return ended.code, monitor.cut_short


def _chores(prepared: Prepared, sync: syncing.FileSync | None) -> list[Chore]:
    chores = []
    if prepared.log_follower:
        chores.append(Chore("log-follower", follower.POLL_PERIOD, prepared.log_follower.poll))
    if sync:
        chores.append(Chore("file-sync", syncing.TURN_PERIOD, sync.turn))
    return chores


def _file_sync(
    attempt: Attempt, prepared: Prepared, process: JobProcess, output: OutputBuffer
) -> syncing.FileSync | None:
    rules, stop_token = prepared.file_rules, attempt.stop_token
    if not (rules and rules.syncs):
        return None

    def store_curves() -> None:
        if prepared.log_follower:
            prepared.log_follower.poll()
        output.send_now()

    job = syncing.RunningJob(
        list_processes=lambda: process.pids(processes.children_by_parent()),
        is_ending=lambda: stop_token.is_stopped() or not stop_token.process_alive,
        store_curves=store_curves,
        note=output.note,
    )
    period = attempt.spec.options.sync_every
    return syncing.FileSync(prepared.workspace, prepared.files, rules, period, job)


def _interrupted(attempt: Attempt, cause: Cause) -> Report:
    return exit_status.interrupted(cause, attempt.spec, attempt.worker)


def _masked(report: Report, mask: Mask) -> Report:
    return report._replace(
        detail=mask.hide_in_text(report.detail),
        traceback=report.traceback and mask.hide_in_text(report.traceback),
        view=mask.hide_in_json(report.view),
    )


def _report_from_exit(attempt: Attempt, code: int | None, output: OutputBuffer) -> Report:
    if code == 0 and isinstance(attempt.spec.target, Command):
        return exit_status.command_result(output.last_lines[STDOUT])
    return exit_status.exited(code)


def _review_preloading(
    attempt: Attempt, process: JobProcess, report: Report, output: OutputBuffer
) -> str | None:
    """Tell the launcher what the job did. Return how preloading may have changed its result."""
    changed = report.changed_variable
    attempt.launcher.learn(attempt.spec, report.imported, changed)
    if not (changed and process.preloaded.has_packages):
        return None
    reason = f"It set {changed} after packages were preloaded."
    output.note(f"{reason} Run it again, or use preload=False.")
    return reason
