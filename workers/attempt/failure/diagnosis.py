"""Gives a failed job's report its real error, and its real cause if that is a lack of memory."""

import signal
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.model.states import Cause
from tasks_pkg.model.values.text import one_line
from tasks_pkg.model.values.units import KB
from tasks_pkg.runtime.tracing.sitecustomize import NOTE_SEPARATOR
from tasks_pkg.runtime.wire import protocol
from tasks_pkg.runtime.wire.protocol import Report
from workers.attempt.failure import exit_status, out_of_memory, real_error
from workers.attempt.failure.out_of_memory import Shortage
from workers.attempt.failure.real_error import RealError
from workers.output.buffer import STDERR, OutputBuffer
from workers.resources.allocation import Allocation

_BYTES_EXAMINED = 200 * KB
"""This holds a long traceback from each of many ranks."""


class Diagnosis(NamedTuple):
    """Holds a corrected report, and which memory ran out if any did."""

    report: Report
    shortage: Shortage | None = None


def diagnose(
    report: Report, code: int | None, output: OutputBuffer, folder: Path, allocation: Allocation
) -> Diagnosis:
    """Examine the end of a failed job's log, and the notes in its attempt's `folder`."""
    if report.cause == Cause.OUT_OF_MEMORY:
        return _ran_out(
            report, Shortage.HOST, "It was ended because the node was short.", allocation
        )
    if exit_status.was_ended_by(signal.SIGKILL, code) and allocation.kernel_has_killed():
        return _ran_out(report, Shortage.HOST, "The kernel killed it.", allocation)
    if report.cause in (Cause.TIMEOUT, Cause.LOST):
        return Diagnosis(report)

    log_tail, uncaught = output.tail(_BYTES_EXAMINED), output.mask.hide_in_text(_read_notes(folder))
    last_line = output.last_lines[STDERR].text.decode(errors="replace")
    error = real_error.find(log_tail, uncaught, last_line)
    last_words = real_error.last_words(log_tail)
    is_explained = error or real_error.gives_a_reason(last_line)
    unseen = None if is_explained else _unseen_error(uncaught, log_tail)
    if report.cause == Cause.EXIT_CODE:
        reason = _reason_for_exit(error, last_line, last_words)
        # A job that has said anything else may have survived an error that is not in its log.
        if unseen and last_words.strip() in unseen.text:
            reason = unseen.text
        report = exit_status.exited(code, reason)
    elif error:
        report = _with_original_error(report, error)

    if error and not error.is_superseded:
        evidence = error.evidence
    else:
        evidence = f"{last_words}\n{unseen.evidence if unseen else ''}"
    if shortage := out_of_memory.shortage_in(evidence, has_gpu=allocation.has_had_gpu):
        return _ran_out(report, shortage, report.detail, allocation)
    if out_of_memory.tells_of_killed_child(evidence) and allocation.kernel_has_killed():
        how = f"The kernel killed one of its processes. {report.detail}"
        return _ran_out(report, Shortage.HOST, how, allocation)
    return Diagnosis(report)


def _ran_out(report: Report, shortage: Shortage, how: str, allocation: Allocation) -> Diagnosis:
    figures = allocation.describe_shortage(on_gpu=shortage is Shortage.GPU)
    return Diagnosis(
        report._replace(cause=Cause.OUT_OF_MEMORY, detail=f"{figures} {how}"), shortage
    )


def _reason_for_exit(error: RealError | None, last_on_stderr: str, last_words: str) -> str:
    """Choose what to quote of a program that has exited with an error."""
    says_nothing = real_error.is_noise(last_on_stderr) or real_error.is_consequence(last_on_stderr)
    if error is None:
        is_footer = last_on_stderr and real_error.is_noise(last_on_stderr.lstrip())
        return last_words.partition("\n")[0] if is_footer else last_on_stderr
    is_errors_own = last_on_stderr.endswith(tuple(map(str.strip, error.text.splitlines())))
    if error.is_last_word or ((says_nothing or is_errors_own) and not error.is_superseded):
        return error.text
    last = last_words.partition("\n")[0] if says_nothing or is_errors_own else last_on_stderr
    return f"{one_line(last, 150)} (after {error.text})"


def _with_original_error(report: Report, error: RealError) -> Report:
    """Put a child's error first, if the function's own exception only passes that on."""
    first_line = report.detail.partition("\n")[0]
    passes_on = real_error.is_consequence(first_line) or "Traceback (most" in report.detail
    if report.cause != Cause.EXCEPTION or not passes_on or real_error.is_consequence(error.line):
        return report
    reporter = one_line(first_line.rstrip(": "), 200)
    return report._replace(detail=f"{one_line(error.text, 350)} (reported as {reporter})")


def _read_notes(folder: Path) -> str:
    try:
        return (folder / protocol.UNCAUGHT).read_text(errors="replace")[-_BYTES_EXAMINED:]
    except FileNotFoundError:
        return ""


def _unseen_error(uncaught: str, log_tail: str) -> RealError | None:
    """Return the last uncaught error that is not in the log, as when stderr goes to a file."""
    for note in reversed(uncaught.split(NOTE_SEPARATOR)):
        error = real_error.find(note, uncaught)
        if error and error.line not in log_tail:
            return error
    return None
