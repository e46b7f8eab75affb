"""Defines what the lower layers need to know about the client's `Job`, `Batch` and `Shards`."""

from collections.abc import Callable, Iterable
from typing import Any

RESULT_OF = "$result_of"
"""In parameters as JSON, `{RESULT_OF: id}` stands for the result of that job or batch."""

EVENT_KINDS = (
    "batch_start",
    "job_start",
    "job_success",
    "job_failure",
    "job_stop",
    "job_not_started",
    "batch_finish",
)


class Dependable:
    """A job, batch or shard set, which a job can wait for with the option `after`."""

    kind: str
    id: str

    def _job_count(self) -> int:
        """Return the number of jobs to record in a dependency on this."""
        return 1


class ResultRef(Dependable):
    """A job or batch, which has a result.

    When it is passed to a job as an argument, it becomes a dependency, and the job receives its
    result instead.
    """

    def __deepcopy__(self, _: object) -> "ResultRef":
        return self


def with_results(value: Any, result_of: Callable[[str], Any]) -> Any:
    """Return JSON parameters with every `{RESULT_OF: id}` replaced by `result_of(id)`."""
    if isinstance(value, list):
        return [with_results(item, result_of) for item in value]
    if not isinstance(value, dict):
        return value
    if list(value) == [RESULT_OF]:
        return result_of(value[RESULT_OF])
    return {name: with_results(item, result_of) for name, item in value.items()}


def result_refs_in(value: object) -> list[ResultRef]:
    """Return the jobs and batches in a value, at any depth of its dicts, lists, tuples and sets."""
    if isinstance(value, ResultRef):
        return [value]
    items: Iterable[object]
    if isinstance(value, dict):
        items = value.values()
    elif isinstance(value, list | tuple | set | frozenset):
        items = value
    else:
        return []
    return [handle for item in items for handle in result_refs_in(item)]
