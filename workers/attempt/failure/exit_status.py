"""Says what a job's exit means, and what might fix a failure."""

import json
import os
import re
import signal
import socket
from collections.abc import Mapping

from tasks_pkg.model.spec import Spec
from tasks_pkg.model.states import Cause
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.text import one_line
from tasks_pkg.model.values.units import show_duration, show_size
from tasks_pkg.runtime.protocol import Report
from workers.output.lines import LastLine

_MISSING_MODULE = re.compile(r"No module named '?([\w.]+)")
_MISSING_FILE = re.compile(
    r"no such file|not found|not exist|can(no|')t (open|find)|failed to open", re.IGNORECASE
)
_MISSING_PROGRAM = re.compile(r"^/bin/sh: .*not found$", re.MULTILINE)
_POSSIBLE_PATH = re.compile(r"[^\s'\"`:,()\[\]]+")


def was_ended_by(signum: int, code: int | None) -> bool:
    """Return whether an exit code means this signal, either directly or as a shell reports it."""
    return code in (-signum, 128 + signum)


def interrupted(cause: Cause, spec: Spec, worker: str) -> Report:
    """Report on a job that was told to end. Its own exit does not count, even if that was 0."""
    details = {
        Cause.TIMEOUT: f"It ran past its timeout of {show_duration(spec.options.timeout or 0)}.",
        Cause.SHUTDOWN: f"The worker {worker} shut down.",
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


def hints(output: str, left_out: Mapping[str, str], folder: str, interpreter: str) -> list[str]:
    """Return advice for the user, from the end of a failed job's output. It decides nothing.

    `left_out` gives the reason for each path of the project that was not shipped. `folder` is
    the job's working folder within the project.
    """
    mentioned = []
    if module := _MISSING_MODULE.search(output):
        module_path = module[1].replace(".", "/")
        mentioned += [f"{module_path}.py", f"{module_path}/"]
    if _MISSING_FILE.search(output):
        mentioned += _POSSIBLE_PATH.findall(output)
    for path, reason in left_out.items():
        relative = os.path.relpath(path, folder)
        spellings = {f"/{path.rstrip('/')}/", f"/{relative}/"}
        if any(spelling in f"/{word}/" for word in mentioned for spelling in spellings):
            return [
                f"{path} was not shipped, because it {reason}. Add it with inputs=[{relative!r}] "
                f"(--input {relative}), or use an absolute path that the node can read."
            ]
    if module:
        return [f"Install {module[1]!r} for {interpreter} on {socket.gethostname()}."]
    if _MISSING_PROGRAM.search(output):
        return [f"Install that program on {socket.gethostname()}, or give its full path."]
    return []


def _signal_name(signum: int) -> str:
    try:
        return signal.Signals(signum).name
    except ValueError:
        return f"signal {signum}"
