"""Reads from a job's failure whether it came of something that this node lacks.

A wrong guess costs one more try on each other node, after which the job fails with the same error.
"""

import os
import re

from tasks_pkg.model.states import Cause
from tasks_pkg.runtime.wire.protocol import Report

NO_DISK_SPACE = "it lacks disk space"
# Each of these is followed by a name.
NO_MODULE, NO_PACKAGE = "it lacks the module ", "it lacks the package "
NO_PROGRAM = "it lacks the program "
NO_IMPORT = "it cannot import a package "

_ERROR_LINE = re.compile(r"^[\w.]*(?:Error|Exception)\b.*", re.MULTILINE)
_SIGNS = [
    (re.compile(pattern), lack)
    for pattern, lack in [
        (r"No space left on device|Disk quota exceeded", NO_DISK_SPACE),
        (r"No module named '?([\w.]+)", NO_MODULE + "{}"),
        (r"No package metadata was found for (\S+)", NO_PACKAGE + "{}"),
        (r"([\w.+-]+\.so[\d.]*): cannot open shared object file", "it lacks the library {}"),
        (r"version `([\w.]+)' not found", "it lacks a library with {}"),
        (r"\bImportError: (.*)", NO_IMPORT + "({})"),
        (r"([^\s:]+): (?:command )?not found$", NO_PROGRAM + "{}"),
        (r"env: ['\u2018]?([^\s'\u2019:]+)['\u2019]?: No such file", NO_PROGRAM + "{}"),
        (r"killed by SIGILL|Illegal instruction", "its CPU lacks an instruction"),
        (r"exited with code 255: FATAL: +(.*)", "its Apptainer fails ({})"),
        (r"exited with code 12[56]: Error: (.*)", "its Podman fails ({})"),
    ]
]
NO_SUCH_FILE = re.compile(r"No such file|FileNotFoundError|can't cd to|not exist")
"""Matches an error about a missing file. It leaves out "not found", which is said of URLs too."""
_ABSOLUTE_PATH = re.compile(r"(?<![\w.:/])/[^\s'\"`:,()\[\]]+")
_PROGRAM_OF_SUBPROCESS = re.compile(r"in _execute_child\n.*\n.*No such file or directory: '(.+)'")


def lack_in(report: Report, log_tail: str, folder: str) -> str | None:
    """Return what the node lacked for a failed job, as a phrase, or None for nothing.

    `folder` is the attempt's own. What the job could not find in there, no node would have.
    """
    for error in _errors_of(report, log_tail):
        if folder in error and "ImportError" in error:
            return None
        for sign, lack in _SIGNS:
            if match := sign.search(error):
                return lack.format(*match.groups())
        if path := _missing_path(error, folder):
            return f"it lacks {path}"
    if match := _PROGRAM_OF_SUBPROCESS.search(report.traceback or log_tail):
        is_last_error = match[1] in report.detail and folder not in match[1]
        return NO_PROGRAM + match[1] if is_last_error else None
    return None


def _errors_of(report: Report, log_tail: str) -> list[str]:
    """Return the lines that may say why the job failed."""
    errors = [report.detail]
    if report.cause == Cause.EXIT_CODE:
        # A wrapper may print more after the error that ended its program.
        errors += _ERROR_LINE.findall(log_tail)[-1:]
    return errors


def _missing_path(error: str, folder: str) -> str | None:
    paths = _ABSOLUTE_PATH.findall(error) if NO_SUCH_FILE.search(error) else []
    outside = [path for path in paths if not path.startswith(folder)]
    return next((path for path in outside if not os.path.lexists(path)), None)
