"""Decides from a node's problems whether its worker takes jobs."""

from collections.abc import Mapping, Sequence

from tasks_pkg.model.pool.worker_info import WorkerInfo
from workers.health.health import Part


def reason_to_take_no_jobs(
    problems: Mapping[Part, str], queues: Sequence[str], others: Sequence[WorkerInfo]
) -> str | None:
    """Return the problem for which a worker of these queues leaves all jobs to others, if any.

    Without its file store a node can still run jobs, and keep their files. So it goes on if a
    queue would otherwise have no worker, as when the store has failed for every node.
    """
    for part, problem in problems.items():
        if part is not Part.FILE_STORE:
            return problem
    if Part.FILE_STORE not in problems:
        return None
    well = [worker for worker in others if worker.takes_jobs and not worker.files_problem]
    served = {queue for worker in well for queue in worker.queues}
    return f"its file store fails ({problems[Part.FILE_STORE]})" if served >= set(queues) else None
