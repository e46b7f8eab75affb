"""What a job's exit means, and what might fix a failure."""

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
from workers.launchers.host.launch_plan import interpreter_for
from workers.output.lines import LastLine


def interrupted(cause: Cause, spec: Spec, worker: str) -> Report:
    """Once told to end, a job has no outcome of its own, even if it exits with 0."""
    details = {
        Cause.TIMEOUT: f"It ran past its timeout of {show_duration(spec.options.timeout or 0)}.",
        Cause.SHUTDOWN: f"The worker {worker} shut down.",
    }
    return Report(cause, details.get(cause, "It was told to stop."))


def exited(code: int | None, last_words: LastLine) -> Report:
    """For a process that left no report, and did not end as a command should."""
    if code is None:
        return Report(Cause.SIGNAL, "Its fork server process was killed, and the job with it.")
    if code < 0:
        name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
        advice = {
            signal.SIGSEGV: " It crashed, most likely in a compiled library.",
        }
        return Report(Cause.SIGNAL, f"It was killed by {name}.{advice.get(-code, '')}")  # type: ignore[call-overload]
    said = one_line(last_words.text.decode(errors="replace"), 300)
    return Report(Cause.EXIT_CODE, f"It exited with code {code}{f': {said}' if said else '.'}")


def command_result(last: LastLine) -> Report:
    """For a command that exited with 0."""
    line = last.text.strip()
    if line.startswith(b"{") and line.endswith(b"}"):
        if last.too_long:
            limit = show_size(limits.JSON_RESULT)
            return Report(Cause.BAD_RESULT, f"Its JSON line is over {limit}. Use a file.")
        try:
            return Report(Cause.COMPLETED, "", view=json.dumps(json.loads(line)))
        except (ValueError, RecursionError):
            pass
    return Report(Cause.COMPLETED, "")


def hints(said: str, spec: Spec, left_out: Mapping[str, str]) -> list[str]:
    """Advice that a failure's last words suggest. It is for the reader, and decides nothing."""
    module = re.search(r"No module named '?([\w.]+)", said)
    named = [module[1].replace(".", "/") + ending for ending in (".py", "/")] if module else []
    if re.search(
        r"(?i)no such file|not found|not exist|can(no|')t (open|find)|failed to open", said
    ):
        named += re.findall(r"[^\s'\"`:,()\[\]]+", said)
    for path, reason in left_out.items():
        near = os.path.relpath(path, spec.origin.folder)
        forms = {f"/{path.rstrip('/')}/", f"/{near}/"}
        if any(form in f"/{word}/" for word in named for form in forms):
            return [
                f"{path} was not shipped, because it {reason}. Add it with inputs=[{near!r}] "
                f"(--input {near}), or use an absolute path that the node can read."
            ]
    if module:
        return [f"Install {module[1]!r} for {interpreter_for(spec)} on {socket.gethostname()}."]
    if re.search(r"(?m)^/bin/sh: .*not found$", said):
        return [f"Install that program on {socket.gethostname()}, or give its full path."]
    return []
