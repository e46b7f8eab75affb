"""Says what a job's exit means."""

import json
import signal

from tasks_pkg.model.spec import Spec
from tasks_pkg.model.states import Cause
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.text import one_line
from tasks_pkg.model.values.units import show_duration, show_size
from tasks_pkg.runtime.wire.protocol import Report
from workers.output.lines import LastLine


def was_ended_by(signum: int, code: int | None) -> bool:
    """Return whether an exit code means this signal, either directly or as a shell reports it."""
    return code in (-signum, 128 + signum)


def interrupted(cause: Cause, spec: Spec, worker: str) -> Report:
    """Report on a job that was told to end. Its own exit does not count, even if that was 0."""
    details = {
        Cause.TIMEOUT: f"It ran past its timeout of {show_duration(spec.options.timeout or 0)}.",
        Cause.SHUTDOWN: f"The worker {worker} shut down.",
        Cause.PREEMPTED: "It was preempted for another owner's job, and will resume.",
    }
    return Report(cause, details.get(cause, "It was told to stop."))


def exited(code: int | None, reason: str = "") -> Report:
    """Report on a process that left no report of its own, and is not a command that succeeded."""
    if code is None:
        return Report(Cause.LOST, "Its fork server process was killed, and the job with it.")
    if code < 0:
        detail = f"It was killed by {_signal_name(-code)}."
        if -code == signal.SIGSEGV:
            detail += " It crashed, most likely in a compiled library."
        return Report(Cause.SIGNAL, detail)
    if line := one_line(reason, 450):
        return Report(Cause.EXIT_CODE, f"It exited with code {code}: {line}")
    return Report(Cause.EXIT_CODE, f"It exited with code {code}.")


def command_result(last_line: LastLine) -> Report:
    """Report on a command that exited with 0. A JSON object on its last line is its result."""
    line = last_line.text.strip()
    if line.startswith(b"{") and line.endswith(b"}"):
        if last_line.too_long:
            limit = show_size(limits.JSON_RESULT)
            return Report(Cause.BAD_RESULT, f"Its JSON line is over {limit}. Use a file.")
        try:
            return Report(Cause.COMPLETED, "", view=json.dumps(json.loads(line)))
        except (ValueError, RecursionError):
            pass
    return Report(Cause.COMPLETED, "")


def _signal_name(signum: int) -> str:
    try:
        return signal.Signals(signum).name
    except ValueError:
        return f"signal {signum}"
