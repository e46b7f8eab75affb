"""Describes what a supervisor, its fork server and the job tell each other, and where.

1. The fork server starts, and sends its `Readiness`.
2. The worker leaves a `Launch` in the attempt's folder, and sends the fork server that folder's
   path and three standard streams.
3. The job sends whatever cannot wait over the supervisor's socket.
4. The job leaves a `Report` beside the launch.
5. Once the job's whole tree has ended, the fork server sends an `Exit`.

Each of these is the body of one of the messages that `messages` defines.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

CHANNEL_VARIABLE = "JOBYARD_CHANNEL"
"""Names the supervisor's socket, in Linux's abstract namespace."""
CHANNEL_PREFIX = "jobyard-framed-"
"""Starts that name, unless the worker is of Jobyard 0.1."""

CONFIGS_VARIABLE = "JOBYARD_CONFIGS"

RERUN_VARIABLE = "JOBYARD_RERUN"
"""Names a checkout's JSON file of a `Rerun`, while its job runs again outside the pool."""

WAIT_REQUEST = "wait"
"""Says that the job waits for other jobs, until the connection that made this request closes."""
GPU_VARIABLES = "cards"
"""This key holds the GPUs' variables in the reply to "begin_stage", as it did in Jobyard 0.1."""

# The worker writes these in the attempt's folder.
LAUNCH = "launch.message"
CONTEXT = "context.message"
CONFIGS = "configs"
CALL = "call{}.pickle"
RESULTS = "results.pickle"
# The job writes these there.
UNCAUGHT = "uncaught"
REPORT = "report.message"


class Mode(StrEnum):
    """Is the first argument of `boot.py`, and says what the others are."""

    COMMANDS = "--commands"
    """Be a fork server for commands. The descriptor of the worker's socket follows."""
    FUNCTIONS = "--functions"
    """Be a fork server for functions. That descriptor follows, and then the modules to preload."""
    ONE_JOB = "--job"
    """Run one function, as in a container. The attempt's folder follows."""


class Readiness(NamedTuple):
    """Says what a fork server has preloaded, or why jobs must not use it."""

    loaded: Sequence[str] = ()
    """The top-level modules that its preloading has imported, or looked for in vain."""
    problem: str | None = None


class FunctionLaunch(NamedTuple):
    """Says how to load and call a job's function."""

    root: str
    paths: list[str]
    """These go first on `sys.path`."""
    pickles: list[str | None]
    """The call and its overrides in base64. None stands for one that is in a `CALL` file."""
    python: str | None
    """The version that the call's bytecode needs, if it has any."""
    script: str | None
    log_level: int | None
    reports_signature: bool
    is_traced: bool


class Launch(NamedTuple):
    """Says how to start a job, which is either the command `argv` or a function."""

    cwd: str
    env: dict[str, str]
    argv: list[str] | None
    function: FunctionLaunch | None

    @classmethod
    def from_body(cls, body: list[Any]) -> "Launch":
        cwd, env, argv, function = body
        return cls(cwd, env, argv, FunctionLaunch(*function) if function else None)


class Rerun(NamedTuple):
    """Has what a job would get from its supervisor. The last four fields are a function's."""

    params: dict[str, Any]
    configs: dict[str, Any]
    pickles: Sequence[str | None] = ()
    python: str | None = None
    script: str | None = None
    log_level: int | None = None


class Report(NamedTuple):
    """Says how a job ended."""

    cause: str
    detail: str
    traceback: str | None = None
    signature: str | None = None
    view: str = "null"
    """The result as JSON."""
    imported: Sequence[str] = ()
    """The modules that the job imported and that could have been preloaded."""
    changed_variable: str | None = None
    """A variable, or "sys.path", that the job changed and that affects those modules' import."""


class Exit(NamedTuple):
    """Says how a job's process tree ended."""

    code: int
    """The first process's exit code, or minus the signal that killed it."""
    largest_process: int
    """The peak resident memory of the largest process. The kernel's count includes any spike."""


def fallback_report_path(channel: str) -> str:
    """Return where a job's report goes if the disk is full."""
    return f"/dev/shm/{channel}.report"
