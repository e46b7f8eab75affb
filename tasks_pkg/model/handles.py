"""What the lower layers know of the client's `Job`, `Batch` and `Shards`."""

from collections.abc import Callable
from typing import Any

RESULT_OF = "$result_of"
"""`{RESULT_OF: id}` stands for a job's or a batch's result among parameters in JSON."""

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
    """What a job can come `after`."""

    kind: str
    id: str

    def _size(self) -> int:
        return 1


class ResultRef(Dependable):
    """Passed as an argument, it is a dependency, and is replaced by its result."""

    def __deepcopy__(self, _: object) -> "ResultRef":
        return self


def with_results(value: Any, result_of: Callable[[str], Any]) -> Any:
    """Parameters in JSON, with each stand-in replaced."""
    if isinstance(value, list):
        return [with_results(item, result_of) for item in value]
    if not isinstance(value, dict):
        return value
    if list(value) == [RESULT_OF]:
        return result_of(value[RESULT_OF])
    return {name: with_results(item, result_of) for name, item in value.items()}


def handles_in(value: object) -> list[ResultRef]:
    if isinstance(value, ResultRef):
        return [value]
    items = value.values() if isinstance(value, dict) else value
    if isinstance(value, dict | list | tuple | set | frozenset):
        return [handle for item in items for handle in handles_in(item)]  # type: ignore[attr-defined]
    return []
