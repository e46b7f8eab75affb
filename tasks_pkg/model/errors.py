"""Defines every error that Jobyard raises."""

from collections.abc import Iterable

_ADVICE = {
    ("launch", "stopped"): "Resume it, or reset it first.",
    ("launch", "failed"): "Resume it, or reset it first.",
    ("launch", "completed"): "Reset it first to run it again.",
    ("resume", "created"): "Launch it.",
    ("resume", "queued"): "To move it to another queue, use `jobyard set` or `update`.",
    ("resume", "running"): "Stop it first, to move it to another queue.",
    ("resume", "stopping"): "Wait until it has stopped.",
    ("resume", "completed"): "Reset and launch it to run it again.",
    ("move", "running"): "Stop it first, to change its priority or its queue.",
    ("move", "stopping"): "Wait until it has stopped.",
    ("move", "completed"): "Reset it first to run it again.",
    ("delete", "running"): "Stop it first, or force it.",
    ("delete", "stopping"): "Wait until it has stopped, or force it.",
}
"""What to do instead, by the action that was refused and the status of the job."""


class JobyardError(Exception):
    """All of Jobyard's errors derive from this one."""


class InvalidInput(JobyardError, ValueError):
    """A value is invalid. The message names the value and the fix."""


class NotFound(JobyardError, LookupError):
    """There is no such worker, attempt, metric or file."""


class JobNotFound(NotFound):
    """No job has this id."""


class WrongState(JobyardError):
    """The job's status does not allow this action."""

    @classmethod
    def refusal(cls, action: str, job: str, status: str) -> "WrongState":
        """Return the error for an action that a job's status forbids, with what to do instead."""
        advice = _ADVICE.get((action, status), "It has been launched already.")
        return cls(f"Cannot {action} job {job}, which is {status}. {advice}")


class JobFailed(JobyardError):
    """The job failed. The message has the remote traceback, and `__cause__` is the exception."""


class JobStopped(JobyardError):
    """The job was stopped, so it has no result."""


class ShardsFailed(JobyardError):
    """Some shards were not processed. `Shards.failures()` lists those that failed."""


class WaitTimeout(JobyardError, TimeoutError):
    """The job did not end in the time given. The job itself is not affected."""


class PoolUnreachable(JobyardError, ConnectionError):
    """The pool's Redis does not answer, or refuses the login."""


class PoolFull(JobyardError):
    """The pool's Redis does not have enough memory for this write."""


class NewerFormat(JobyardError):
    """A later Jobyard has upgraded the pool, and this one can no longer use it."""


class QueueBlocked(JobyardError):
    """Another program has a key in Redis with the name of a queue."""

    @classmethod
    def of(cls, queue: str) -> "QueueBlocked":
        return cls(
            f"The queue {queue!r} cannot be used, because the pool's Redis has another program's "
            "key of that name. Use another queue, or give the pool a database of its own."
        )


class DamagedRecord(JobyardError):
    """A job's record in Redis cannot be read."""

    @classmethod
    def of(cls, job: str) -> "DamagedRecord":
        return cls(f"The record of job {job} is damaged. Delete it with: jobyard rm -f {job}")


class FileUnavailable(JobyardError):
    """Stored data cannot be read from this machine."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that proposes the known name nearest to `word`, or lists the names."""
    from difflib import get_close_matches

    names = sorted(known)
    if nearest := get_close_matches(word.lower(), names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    if not names:
        return "There are none."
    shown = names if len(names) <= 30 else [*names[:30], "..."]
    return f"Choose from: {', '.join(shown)}."
