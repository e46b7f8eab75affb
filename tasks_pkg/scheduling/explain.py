"""Says why a job is in its state."""

from collections.abc import Sequence
from typing import NamedTuple

from tasks_pkg.model import capabilities
from tasks_pkg.model.errors import suggest
from tasks_pkg.model.record import JobState, QueueContext, Record, WorkerInfo
from tasks_pkg.model.resources import FreeSample, Node, ResourceRequest
from tasks_pkg.model.states import Cause, Hold, Status
from tasks_pkg.model.values.units import counted, show_duration
from tasks_pkg.scheduling.packing import could_ever_fit, headroom_of

NO_MONITOR = (
    "No monitor is alive, so a dead worker's jobs and lost tickets are not recovered. "
    "Start one: celery -A scheduler beat"
)
_WORKERS_NAMED = 5


def explain(record: Record, context: QueueContext) -> str:
    """Give the reason on the first line, and what may help on the following ones."""
    status = record.state.status
    if status.final:
        return explain_end(record)
    if status is Status.CREATED:
        return _explain_draft(record.state)
    if status is Status.QUEUED:
        lines = _explain_wait(record, context)
    elif status.active:
        lines = _explain_run(record, context.workers)
    else:
        return _from_later_version("status", status)
    if not context.monitored:
        lines.append(NO_MONITOR)
    return "\n".join(lines)


def explain_end(record: Record) -> str:
    """Give the reason for a final state."""
    state, elapsed = record.state, show_duration(record.elapsed or 0)
    if state.source:
        source = state.source.id
        return f"Completed from the cache, with the result of job {source}; {elapsed} saved."
    if state.status is Status.COMPLETED:
        return f"Completed on {record.worker} in {elapsed}."
    if state.status is Status.STOPPED:
        when = "" if record.counted_attempts else " before it started"
        return f"Stopped{when}: {state.detail}"
    if state.cause is Cause.LOST:
        return (
            f"Failed: {counted(state.lost_count, 'attempt')} lost their workers. {state.detail}\n"
            "The job itself may be what kills them, for example by using up the node's memory."
        )
    if state.cause is Cause.OUT_OF_MEMORY:
        attempts = counted(state.oom_count, "attempt")
        return f"Failed after {attempts} ran out of memory. {state.detail}"
    tries = f" after {state.errors} tries" if state.errors > 1 else ""
    return f"Failed{tries}: {state.detail}"


class Requirements(NamedTuple):
    """What a job asks of a worker."""

    queue: str
    request: ResourceRequest
    requires: tuple[str, ...]


def warn_of(requirements: Requirements, workers: Sequence[WorkerInfo]) -> str | None:
    """Return a warning for the submitter if none of these workers could ever run a job."""
    serving = [worker for worker in workers if requirements.queue in worker.queues]
    if not serving:
        return f"No worker serves the queue {requirements.queue!r} yet; jobs wait."
    able = _supporting(requirements.requires, serving)
    if not able:
        return (
            f"No worker of the queue {requirements.queue!r} supports "
            f"{', '.join(requirements.requires)}; jobs wait. Upgrade Jobyard on one."
        )
    warning = _beyond_all(requirements.request, able)
    return warning and f"A job waits. {warning}"


def _supporting(requires: Sequence[str], workers: Sequence[WorkerInfo]) -> list[WorkerInfo]:
    return [worker for worker in workers if not capabilities.missing(requires, worker.supports)]


def _beyond_all(need: ResourceRequest, workers: Sequence[WorkerInfo]) -> str | None:
    """Return a warning if none of these workers could ever meet a request."""
    if any(could_ever_fit(need, worker.capacity) for worker in workers):
        return None
    idle_nodes = [Node(worker.capacity, FreeSample(worker.capacity.memory)) for worker in workers]
    sizes = "; ".join(sorted({str(headroom_of(node)) for node in idle_nodes})[:_WORKERS_NAMED])
    return f"It needs {need}, which no live worker of its queue has. They have: {sizes}."


def _from_later_version(what: str, value: str) -> str:
    return f"It has the {what} '{value}', which a later Jobyard gave it. Upgrade to learn more."


def _explain_draft(state: JobState) -> str:
    origin = f"Reset: {state.detail}" if state.cause is Cause.RESET else "A draft."
    return f"{origin} It waits to be launched: jobyard launch {state.id}"


def _explain_run(record: Record, workers: list[WorkerInfo]) -> list[str]:
    state = record.state
    if state.stop:
        left = show_duration(max(0, state.stop.kill_at - record.now))
        lines = [f"Stopping on {record.worker}, with {left} of its grace left: {state.stop.detail}"]
    else:
        lines = [f"Running on {record.worker} for {show_duration(record.elapsed or 0)}."]
    for worker in workers:
        if state.id in worker.jobs:
            lines += _explain_stage_wait(state.id, worker.view(workers))
    if not any(worker.name == record.worker for worker in workers):
        lines.append("That worker has gone silent.")
    return lines


def _explain_stage_wait(job: str, node: Node) -> list[str]:
    for reservation in node.reservations:
        if reservation.job == job and reservation.waiting:
            awaited = "its turn to load"
            if reservation.wants:
                awaited = f"{reservation.wants}. Free there: {headroom_of(node)}"
            return [f"At the start of a stage, it waits for {awaited}."]
    return []


def _explain_wait(record: Record, context: QueueContext) -> list[str]:
    state = record.state
    lines = []
    if hold := _explain_hold(record):
        lines.append(hold)
    serving = [worker for worker in context.workers if state.queue in worker.queues]
    taking = [worker for worker in serving if worker.takes_jobs]
    able = _supporting(state.requires, taking)
    if not serving:
        lines += _explain_unserved_queue(state.queue, context.workers)
    elif not taking:
        lines.append(f"Every worker of the queue {state.queue!r} is draining or leaving.")
    elif not able:
        lines += _explain_lack_of_support(state, taking)
    elif state.hold is Hold.RESOURCES and state.need:
        lines += _explain_shortage(state.need, able, context.workers)
    elif not hold:
        lines.append(_explain_place(state.queue, context.ahead, able))
    if state.cause:
        lines.append(f"Attempt {len(state.attempts)} ended ({state.cause}): {state.detail}")
    return lines


def _explain_hold(record: Record) -> str | None:
    """Say what holds a job, unless it waits only for a worker."""
    state = record.state
    match state.hold:
        case None | Hold.RESOURCES:
            return None
        case Hold.BACKOFF:
            left = show_duration(max(0, (state.due or 0) - record.now))
            return f"Retry {state.errors} of {state.retries} is due in {left}."
        case Hold.DEPENDENCY:
            return f"Waits for {state.awaited}, which it depends on."
        case Hold.IDENTICAL:
            return f"Waits for the identical job {state.awaited}, to share its result."
        case Hold.QUEUE_PAUSED:
            return f"Its queue is paused. Go on with: jobyard unpause {state.queue}"
        case Hold.BATCH_PAUSED:
            return f"Its batch is paused. Go on with: jobyard unpause {state.batch}"
        case Hold.MAX_PARALLEL:
            return f"Waits its turn in batch {state.batch}, under its max_parallel."
    return _from_later_version("reason to wait", state.hold)


def _explain_unserved_queue(queue: str, workers: list[WorkerInfo]) -> list[str]:
    command = f"jobyard worker -Q {queue}"
    advice = f"Start one: {command}"
    if served := {name for worker in workers for name in worker.queues}:
        advice = f"{suggest(queue, served)} Or start one: {command}"
    return [f"Waits: no worker serves this queue ({queue!r}).", advice]


def _explain_lack_of_support(state: JobState, workers: list[WorkerInfo]) -> list[str]:
    names = ", ".join(worker.name for worker in workers[:_WORKERS_NAMED])
    return [
        f"Waits for a worker that supports {', '.join(state.requires)}.",
        f"Upgrade Jobyard on a worker of the queue {state.queue!r}, such as: {names}.",
    ]


def _explain_shortage(
    need: ResourceRequest, able: list[WorkerInfo], workers: list[WorkerInfo]
) -> list[str]:
    if warning := _beyond_all(need, able):
        return [f"Waits for a larger worker. {warning}"]
    lines = [f"Waits for {need}."]
    large_enough = [worker for worker in able if could_ever_fit(need, worker.capacity)]
    for worker in large_enough[:_WORKERS_NAMED]:
        slots = counted(worker.slots - len(worker.jobs), "slot")
        lines.append(f"Free on {worker.name}: {slots}, {headroom_of(worker.view(workers))}.")
    return lines


def _explain_place(queue: str, ahead: int, workers: list[WorkerInfo]) -> str:
    place = f"{counted(ahead, 'job')} ahead of it" if ahead else "next"
    if all(len(worker.jobs) >= worker.slots for worker in workers):
        slots = counted(sum(worker.slots for worker in workers), "slot")
        return f"Waits for a slot: {place} in {queue!r}, with {slots} busy."
    return f"Waits for a worker to take it: {place} in {queue!r}."
