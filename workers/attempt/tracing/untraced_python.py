"""Finds where a job may have started a Python without its PYTHONPATH, and so without the tracer."""

import re

from tasks_pkg.runtime.tracing import jobyard_tracer as tracer
from workers.attempt.tracing.shell import ShellText
from workers.attempt.tracing.trace import Trace

ADVICE = (
    "Add to that variable, as in PYTHONPATH=.:$PYTHONPATH, keep the job's other variables, "
    "and drop -I, -E and -S."
)

_ASSIGNMENT = r"(?<![\w$])(?<!\$\{)PYTHONPATH\}?\s*:?="
_WITH_ITS_OLD_VALUE = r"""(?:\s*|[^;\n=]*:)["']?\$[{(]?PYTHONPATH"""
_DROPS_THE_PATH = re.compile(
    rf"{_ASSIGNMENT}(?!{_WITH_ITS_OLD_VALUE})"
    r"|(?:\bunset|\bunexport| -u)(?: +\w+)*? +PYTHONPATH\b"
    r"|\bpython[\d.]* +(?:-[BbOPsu]+ +)*-[BbOPsu]*[EIS]"
    r"|\benv +(?:-i?|--ignore-environment) "
)


def find_untraced_python(trace: Trace, shell: ShellText) -> str:
    """Return a phrase that leads the user to the first such place, or "" if there is none."""
    for place, text in shell.texts.items():
        if match := _DROPS_THE_PATH.search(text):
            return f"{match[0].strip()!r} in {place}"
    return min(trace.notes[tracer.UNTRACED], default="")
