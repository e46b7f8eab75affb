"""Why a job is in its state, in words."""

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


def explain(record: Record, around: QueueContext) -> str:
    """The reason on the first line, and what may help on the next."""
    lines = _reason(record, around)
    if not around.monitored and (
        record.state.status.active or record.state.status is Status.QUEUED
    ):
        lines.append(NO_MONITOR)
    return "\n".join(lines)


def explain_end(record: Record) -> str:
    """The reason for a final state."""
    state = record.state
    if state.source:
        saved = show_duration(record.elapsed or 0)
        return f"Completed from the cache, with the result of job {state.source.id}; {saved} saved."
    if state.status is Status.COMPLETED:
        return f"Completed on {record.worker} in {show_duration(record.elapsed or 0)}."
    if state.status is Status.STOPPED:
        when = "" if record.counted_attempts else " before it started"
        return f"Stopped{when}: {state.detail}"
    if state.cause is Cause.LOST:
        return (
            f"Failed: {counted(state.lost_count, 'attempt')} lost their workers. {state.detail}\n"
            "The job itself may be what kills them, for example by using up the node's memory."
        )
    if state.cause is Cause.OUT_OF_MEMORY:
        return (
            f"Failed after {counted(state.oom_count, 'attempt')} ran out of memory. {state.detail}"
        )
    tries = f" after {state.errors} tries" if state.errors > 1 else ""
    return f"Failed{tries}: {state.detail}"


def _reason(record: Record, around: QueueContext) -> list[str]:
    state = record.state
    if state.status.final:
        return [explain_end(record)]
    if state.status is Status.CREATED:
        what = f"Reset: {state.detail}" if state.cause is Cause.RESET else "A draft."
        return [f"{what} It waits to be launched: jobyard launch {state.id}"]
    if state.status is Status.QUEUED:
        lines = _waiting(record, around)
        if state.cause:
            lines.append(f"Attempt {len(state.attempts)} ended ({state.cause}): {state.detail}")
        return lines
    if state.stop:
        left = show_duration(max(0, state.stop.kill_at - record.now))
        lines = [f"Stopping on {record.worker}, with {left} of its grace left: {state.stop.detail}"]
    else:
        lines = [f"Running on {record.worker} for {show_duration(record.elapsed or 0)}."]
    for worker in (each for each in around.workers if state.id in each.jobs):
        for reservation in (
            each for each in worker.reservations if each.job == state.id and each.waiting
        ):
            room = headroom_of(worker.view(around.workers))
            wants = (
                f"{reservation.wants}. Free there: {room}"
                if reservation.wants
                else "its turn to load"
            )
            lines.append(f"At the start of a stage, it waits for {wants}.")
    if not any(worker.name == record.worker for worker in around.workers):
        lines.append("That worker has gone silent.")
    return lines


def _waiting(record: Record, around: QueueContext) -> list[str]:
    state = record.state
    holds = {
        Hold.DEPENDENCY: f"Waits for {state.awaited}, which it depends on.",
        Hold.IDENTICAL: f"Waits for the identical job {state.awaited}, to share its result.",
        Hold.QUEUE_PAUSED: f"Its queue is paused. Go on with: jobyard unpause {state.queue}",
        Hold.BATCH_PAUSED: f"Its batch is paused. Go on with: jobyard unpause {state.batch}",
        Hold.MAX_PARALLEL: f"Waits its turn in batch {state.batch}, under its max_parallel.",
    }
    if state.hold in holds:
        lines = [holds[state.hold]]
    elif state.hold is Hold.BACKOFF:
        left = show_duration(max(0, (state.due or 0) - record.now))
        lines = [f"Retry {state.errors} of {record.spec.options.retries} is due in {left}."]
    else:
        lines = []
    serving = [worker for worker in around.workers if state.queue in worker.queues]
    taking = [worker for worker in serving if not (worker.draining or worker.leaving)]
    if not serving:
        return lines + _unserved(state, around)
    if not taking:
        return [*lines, f"Every worker of the queue {state.queue!r} is draining or leaving."]
    if state.hold is Hold.RESOURCES:
        return _short_of(state.need, taking, around.workers)
    if lines:
        return lines
    place = f"{counted(around.ahead, 'job')} ahead of it" if around.ahead else "next"
    if all(len(worker.jobs) >= worker.slots for worker in taking):
        slots = sum(worker.slots for worker in taking)
        return [
            f"Waits for a slot: {place} in {state.queue!r}, with {counted(slots, 'slot')} busy."
        ]
    return [f"Waits for a worker to take it: {place} in {state.queue!r}."]


def beyond_all(need: ResourceRequest, workers: list[WorkerInfo]) -> str | None:
    """A warning, if none of these workers could ever meet a need."""
    if any(could_ever_fit(need, worker.capacity) for worker in workers):
        return None
    most = {
        str(headroom_of(Node(each.capacity, FreeSample(each.capacity.memory)))) for each in workers
    }
    have = "; ".join(sorted(most)[:5])
    return f"It needs {need}, which no live worker of its queue has. They have: {have}."


def _short_of(
    need: ResourceRequest, taking: list[WorkerInfo], workers: list[WorkerInfo]
) -> list[str]:
    if warning := beyond_all(need, taking):
        return [f"Waits for a larger worker. {warning}"]
    able = [worker for worker in taking if could_ever_fit(need, worker.capacity)]
    free = [
        f"Free on {each.name}: {counted(each.slots - len(each.jobs), 'slot')}, "
        f"{headroom_of(each.view(workers))}."
        for each in able[:5]
    ]
    return [f"Waits for {need}.", *free]


def _unserved(state: JobState, around: QueueContext) -> list[str]:
    mend = f"Start one: jobyard worker -Q {state.queue}"
    if served := {queue for worker in around.workers for queue in worker.queues}:
        mend = f"{suggest(state.queue, served)} Or s{mend[1:]}"
    return [f"Waits: no worker serves this queue ({state.queue!r}).", mend]
