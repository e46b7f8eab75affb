"""Every error that Jobyard raises."""

from collections.abc import Iterable

_ADVICE = {
    ("launch", "stopped"): "Resume it, or reset it first.",
    ("launch", "failed"): "Resume it, or reset it first.",
    ("launch", "completed"): "Reset it first to run it again.",
    ("resume", "created"): "Launch it.",
    ("resume", "stopping"): "Wait until it has stopped.",
    ("resume", "completed"): "Reset and launch it to run it again.",
    ("delete", "running"): "Stop it first, or force it.",
    ("delete", "stopping"): "Wait until it has stopped, or force it.",
}


class JobyardError(Exception):
    """The base of all of Jobyard's errors."""


class InvalidInput(JobyardError, ValueError):
    """A value was refused. The message names it and the fix."""


class NotFound(JobyardError, LookupError):
    """There is no such worker, attempt, metric or file."""


class JobNotFound(NotFound):
    """No job has this id."""


class WrongState(JobyardError):
    """The job's state does not allow this."""

    @classmethod
    def refusal(cls, action: str, job: str, status: str) -> "WrongState":
        """Make the error for an action that a job's status forbids, with what to do instead."""
        advice = _ADVICE.get((action, status), "It has been launched already.")
        return cls(f"Cannot {action} job {job}, which is {status}. {advice}")


class JobFailed(JobyardError):
    """The job failed. The text has the remote traceback, and `__cause__` the original."""


class JobStopped(JobyardError):
    """The job was stopped, so it has no result."""


class ShardsFailed(JobyardError):
    """Some shards were not processed. `Shards.failures()` lists those that failed."""


class WaitTimeout(JobyardError, TimeoutError):
    """The job did not end in the time given. It goes on."""


class PoolUnreachable(JobyardError, ConnectionError):
    """The pool's Redis does not answer, or does not let us in."""


class PoolFull(JobyardError):
    """The pool's Redis has no room for this write."""


class NewerFormat(JobyardError):
    """A later Jobyard has upgraded the pool, and this one can no longer use it."""


class FileUnavailable(JobyardError):
    """Stored data cannot be read from this machine."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that proposes the nearest of `known`, or lists them."""
    from difflib import get_close_matches

    names = sorted(known)
    if nearest := get_close_matches(word.lower(), names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."
