"""Turns what happened in an attempt into its outcome, and writes that to the store."""

import hashlib
import json
import socket
import sys
from collections.abc import Mapping
from functools import lru_cache

from msgspec import structs

from tasks_pkg.cache.hashing import DIGEST_BYTES
from tasks_pkg.model.codec import encode
from tasks_pkg.model.environment import MINE, ORIGINAL
from tasks_pkg.model.errors import InvalidInput, JobyardError, WrongState
from tasks_pkg.model.reads import Reads
from tasks_pkg.model.record import JobFile, Stored
from tasks_pkg.model.spec import Function
from tasks_pkg.model.states import Cause
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.text import one_line, printable
from tasks_pkg.model.values.to_json import numbers_in_result
from tasks_pkg.model.values.units import KB, show_duration
from tasks_pkg.runtime.wire.protocol import Report
from tasks_pkg.store.attempts.writer import Outcome
from tasks_pkg.store.cache.entries import NewEntry
from workers.attempt.attempt import Attempt
from workers.attempt.failure import blame, exit_status, fallback
from workers.attempt.failure.hints import Advisor
from workers.attempt.failure.lacks import NO_DISK_SPACE
from workers.attempt.phases.collect import Collected
from workers.attempt.phases.prepare import Prepared
from workers.attempt.phases.run import Ran
from workers.attempt.report_file import ReportFile
from workers.environments.builder import BuildFailed
from workers.launchers.launcher import Provided
from workers.output.buffer import OutputBuffer
from workers.pool_errors import CANNOT_RECORD
from workers.workspace.disk_space import NoRoom
from workers.workspace.workdirs import Workdir

_MAX_INLINE_RESULT = 64 * KB
_MAX_TRACEBACK = 64 * KB


class Recorder:
    """Ends an attempt in the store, either from its phases' results or from an error in one."""

    def __init__(self, attempt: Attempt, workdir: Workdir, output: OutputBuffer) -> None:
        self._attempt = attempt
        self._workdir = workdir
        self._output = output
        self._lack: str | None = None
        self._warnings: list[str] = []
        self._has_failed_build = False
        self._environment_hint: str | None = None
        self.provided: Provided | None = None
        """What the job runs in, once that is ready."""

    def hand_back_if_node_is_at_fault(self, report: Report) -> Cause | None:
        """Record a failure as the node's, if it is, and return the cause. Otherwise return None."""
        if not Cause(report.cause).is_error or report.cause == Cause.OUT_OF_MEMORY:
            return None
        log_tail = self._output.tail()
        is_fault_of_snapshot = self._advisor().blames_snapshot(_last_output(log_tail, report))
        found = blame.assign(
            self._attempt, report, log_tail, self._workdir.folder, may_lack=not is_fault_of_snapshot
        )
        return self._hand_back(found, report)

    def record(self, prepared: Prepared, ran: Ran, collected: Collected) -> Cause:
        """Record how the job ended, and return the cause."""
        self._warnings = [printable(warning) for warning in collected.warnings]
        if ran.report.cause != Cause.COMPLETED:
            outcome = self._not_completed(ran.report, ran.report_file, collected.reads)
            return self._finish(outcome, on_gpu=ran.short_of_gpu_memory)
        try:
            outcome = self._completed(prepared, ran, collected)
        except CANNOT_RECORD:
            raise
        except (JobyardError, OSError) as error:
            report = Report(Cause.BAD_RESULT, could_not("keep its result", error))
            if cause := self.hand_back_if_node_is_at_fault(report):
                return cause
            outcome = self._not_completed(report, None, collected.reads)
        return self._finish(outcome)

    def record_error(self, error: Exception) -> Cause:
        """Record that `error` kept the job from starting, and return the cause."""
        report = Report(Cause.NOT_STARTED, could_not("start", error))
        self._has_failed_build = isinstance(error, BuildFailed)
        if self._has_failed_build and (lack := self._attempt.record.state.falls_back_for):
            self._environment_hint = (
                f"It was to have your packages, because no node could run it without them: {lack}. "
                "You can also install that on a node, and resume it."
            )
        cause = None
        if stop := self._attempt.stop_token.cause:
            report = exit_status.interrupted(stop, self._attempt.spec, self._attempt.worker)
        elif isinstance(error, NoRoom):
            cause = self._hand_back(blame.assign_shortage(self._attempt, error.shortage), report)
        elif not isinstance(error, InvalidInput | WrongState):  # These are the same on any node.
            cause = self.hand_back_if_node_is_at_fault(report)
        return cause or self._finish(self._not_completed(report, None, None))

    def record_return_for_gpus(self) -> Cause:
        """Record that the job gave up its GPUs while it was built for, and return the cause."""
        detail = (
            f"Its environment is ready on {self._attempt.worker}. It held no GPU meanwhile, "
            "so it goes back to wait for one, at no cost."
        )
        self._output.note(detail)
        return self._finish(Outcome(Cause.NOT_STARTED, detail, node_fault=True))

    def _hand_back(self, found: blame.Blame, report: Report) -> Cause | None:
        self._lack = found.lack
        outcome = _handed_back(self._attempt, found, report) if found.goes_back_as else None
        if not (outcome := outcome or self._fallback(report)):
            return None
        self._output.note(outcome.detail)
        return self._finish(outcome)

    def _fallback(self, report: Report) -> Outcome | None:
        """Return the outcome that gives the job its submitter's packages, if that would help."""
        attempt, spec = self._attempt, self._attempt.spec
        error = f"{self._output.tail()}\n{report.detail}"
        request = self._lack and fallback.request_that_has(
            self._lack, error, spec, self.provided, attempt.store.blobs
        )
        if not request or attempt.record.state.falls_back_for:
            return None
        if request.problem:
            self._environment_hint = (
                f"Your environment has it, but cannot be built. {request.problem}"
            )
        elif spec.options.environment:
            self._environment_hint = 'Your environment has it. To use that, set environment="mine".'
        else:
            detail = (
                f"{attempt.worker} could not run it: {self._lack}. It runs again with the "
                f"environment {request.label}, at no cost. ({one_line(report.detail, 400)})"
            )
            return Outcome(Cause.NOT_STARTED, printable(detail), node_fault=True, falls_back=True)
        return None

    def _finish(self, outcome: Outcome, *, on_gpu: bool = False) -> Cause:
        # A failure's hint may have said the same already.
        hints = tuple(outcome.detail.splitlines()[1:])
        warnings = [warning for warning in self._warnings if not warning.endswith(hints)]
        for warning in warnings:
            self._output.note(warning)
        delta = self._output.final_delta()
        ran_out = outcome.cause is Cause.OUT_OF_MEMORY
        peak_usage = self._attempt.allocation.peak_usage(ran_out=ran_out, on_gpu=on_gpu)
        provided = self.provided
        if provided and provided.environment:
            self._attempt.store.blobs.put_note(provided.environment.encoded)
        outcome = structs.replace(
            outcome,
            lack=self._lack,
            warnings="\n".join(warnings) or None,
            ran_with=provided and provided.ran_with,
            failed_build=self._has_failed_build,
        )
        self._attempt.writer.finish(outcome, peak_usage, delta)
        return outcome.cause

    def _completed(self, prepared: Prepared, ran: Ran, collected: Collected) -> Outcome:
        attempt, spec, report = self._attempt, self._attempt.spec, ran.report
        if collected.problem:
            raise JobyardError(collected.problem)
        numbers = numbers_in_result(json.loads(report.view))
        self._output.log_final(numbers, unless_logged=isinstance(spec.target, Function))
        result = self._store_result(ran.report_file) if ran.report_file else None
        if spec.identity and not ran.uncacheable_reason:
            entry = prepared.cache_recorder.entry(attempt.store, report.signature, collected.reads)
        else:
            entry = NewEntry(problem=ran.uncacheable_reason or "")
        digest = output_digest(
            result or report.view.encode(), prepared.files.kept(), spec.origin.folder
        )
        return Outcome(
            Cause.COMPLETED,
            one_line(report.view, 200),
            report.view,
            result,
            digest=digest,
            packages=attempt.store.blobs.put_note(
                _encoded(tuple(prepared.provided.versions.items()))
            ),
            entry=entry,
        )

    def _not_completed(
        self, report: Report, report_file: ReportFile | None, reads: Reads | None
    ) -> Outcome:
        cause = Cause(report.cause)
        if reads:
            # An attempt that resumes this one depends on them too.
            self._attempt.writer.write_reads(self._attempt.number, reads)
        if not cause.is_error:
            self._output.note(report.detail)
            return Outcome(cause, report.detail)

        log_tail = self._output.tail()
        summary = report.detail
        if stage := self._output.stages.blamed:
            summary = f"In the stage {stage!r}: {summary}"
        summary = one_line(summary, 600)
        hints = self._hints(_last_output(log_tail, report))
        hints += filter(None, [self._environment_hint])
        if self._lack == NO_DISK_SPACE:
            hints.append(f"The disk was full on {self._attempt.worker}.")
        if cause is not Cause.EXCEPTION:  # An exception's traceback is in the log already.
            self._output.note(summary)
        for hint in hints:
            self._output.note(hint)
        exception = report_file.read_pickle() if report_file else b""
        if self._output.mask.is_in(exception):  # A client would print it, as its error's cause.
            exception = b""
        return Outcome(
            cause,
            "\n".join([summary, *hints]),
            traceback=printable(report.traceback or log_tail)[-_MAX_TRACEBACK:],
            exception=exception or None,
        )

    def _hints(self, last_output: str) -> list[str]:
        return [printable(hint) for hint in self._advisor().hints(last_output)]

    def _advisor(self) -> Advisor:
        spec, copy = self._attempt.spec, self._workdir.copy
        interpreter = self.provided.interpreter if self.provided else sys.executable
        package_list = spec.options.image
        if spec.environment and self.provided and self.provided.has_request:
            label = spec.environment.label
            package_list = "your environment" if label in (MINE, ORIGINAL) else label
        root, left_out = (
            (str(copy.root), copy.manifest.left_out) if copy else (spec.origin.root, {})
        )
        return Advisor(spec.origin, interpreter, root, left_out, package_list)

    def _store_result(self, report_file: ReportFile) -> bytes | Stored:
        """Return a small result itself. Upload a large one, and return where it is."""
        if report_file.pickle_size <= _MAX_INLINE_RESULT:
            return report_file.read_pickle()
        uploads = self._attempt.uploads("result", limits.RESULT)
        return uploads.put(report_file.file, report_file.pickle_size, "pickle", for_everyone=True)


def record_no_folder(attempt: Attempt, error: OSError) -> Cause:
    """Record that the attempt could not even be given a folder, and return the cause."""
    report = Report(Cause.NOT_STARTED, could_not("start", error))
    found = blame.assign(attempt, report)
    outcome = Outcome(Cause.NOT_STARTED, report.detail, lack=found.lack)
    if found.goes_back_as:
        outcome = _handed_back(attempt, found, report)
    attempt.writer.finish(outcome)
    return outcome.cause


def record_bug(attempt: Attempt, error: Exception, traceback: str) -> Cause:
    """Record an exception in Jobyard's own code, and return the cause."""
    detail = (
        f"Jobyard itself failed on {attempt.worker}, in the phase {attempt.clock.phase}. "
        f"Please report this, with its traceback: {type(error).__name__}: {error}"
    )
    # Unlike the other errors, this cause leaves the job's saved files to its next attempt.
    outcome = Outcome(
        Cause.NOT_STARTED, one_line(detail, 600), traceback=printable(traceback)[-_MAX_TRACEBACK:]
    )
    attempt.writer.finish(outcome)
    return outcome.cause


def record_abandonment(attempt: Attempt) -> Cause:
    """Record that a phase was given up, and return the cause."""
    clock, cause = attempt.clock, attempt.stop_token.cause
    if cause:
        detail = exit_status.interrupted(cause, attempt.spec, attempt.worker).detail
    else:
        stall = show_duration(clock.stalled_for)
        detail = f"The worker {attempt.worker} stood still for {stall} in the phase {clock.phase}."
    attempt.health.examine_soon()
    outcome = Outcome(cause or Cause.LOST, detail)
    attempt.writer.finish(outcome)
    return outcome.cause


@lru_cache(maxsize=16)
def _encoded(versions: tuple[tuple[str, str], ...]) -> bytes:
    return encode(dict(versions))


def _last_output(log_tail: str, report: Report) -> str:
    return "\n".join([*log_tail.splitlines()[-5:], report.detail])


def _handed_back(attempt: Attempt, found: blame.Blame, report: Report) -> Outcome:
    assert found.goes_back_as is not None
    error = one_line(report.detail, 400)
    detail = (
        f"{attempt.worker} could not run it: {found.reason}. It goes back at no cost. ({error})"
    )
    return Outcome(found.goes_back_as, printable(detail), node_fault=True, lack=found.lack)


def output_digest(result: bytes | Stored, files: Mapping[str, JobFile], folder: str) -> str:
    """Digest a job's result and files. It is part of the cache keys of the job's dependents."""
    described = {
        name: [file.content and file.content.digest, file.link, file.executable]
        for name, file in sorted(files.items())
    }
    listing = json.dumps([folder, described]).encode()
    data = result.digest.encode() if isinstance(result, Stored) else result
    return hashlib.sha256(listing + data).digest()[:DIGEST_BYTES].hex()


def could_not(action: str, error: Exception) -> str:
    """Describe an error that the worker met, as opposed to one that the job raised."""
    return f"It could not {action} on {socket.gethostname()}: {error}"
