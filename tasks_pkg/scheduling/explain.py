"""Why a job is in its state, in words."""

from tasks_pkg.model.codec import decode
from tasks_pkg.model.errors import suggest
from tasks_pkg.model.record import Head, Record, Surroundings, Worker
from tasks_pkg.model.resources import Need, Node, Reading
from tasks_pkg.model.states import Cause, Hold, Status
from tasks_pkg.model.values.units import counted, show_duration
from tasks_pkg.scheduling.packing import could_ever_fit, room_of

NO_MONITOR = (
    "No monitor is alive, so a dead worker's jobs and lost tickets are not recovered. "
    "Start one: celery -A scheduler beat"
)


def explain(record: Record, around: Surroundings) -> str:
    """The reason on the first line, and what may help on the next."""
    lines = _reason(record, around)
    if not around.monitored and (record.head.status.active or record.head.status is Status.QUEUED):
        lines.append(NO_MONITOR)
    return "\n".join(lines)


def explain_end(record: Record) -> str:
    """The reason for a final state."""
    head = record.head
    if head.source:
        saved = show_duration(record.elapsed or 0)
        return f"Completed from the cache, with the result of job {head.source.id}; {saved} saved."
    if head.status is Status.COMPLETED:
        return f"Completed on {record.worker} in {show_duration(record.elapsed or 0)}."
    if head.status is Status.STOPPED:
        when = "" if record.counted_attempts else " before it started"
        return f"Stopped{when}: {head.detail}"
    if head.cause is Cause.LOST:
        return (
            f"Failed: {counted(head.losses, 'attempt')} lost their workers. {head.detail}\n"
            "The job itself may be what kills them, for example by using up the node's memory."
        )
    if head.cause is Cause.OUT_OF_MEMORY:
        return f"Failed after {counted(head.shortages, 'attempt')} ran out of memory. {head.detail}"
    tries = f" after {head.errors} tries" if head.errors > 1 else ""
    return f"Failed{tries}: {head.detail}"


def _reason(record: Record, around: Surroundings) -> list[str]:
    head = record.head
    if head.status.final:
        return [explain_end(record)]
    if head.status is Status.CREATED:
        what = f"Reset: {head.detail}" if head.cause is Cause.RESET else "A draft."
        return [f"{what} It waits to be launched: jobyard launch {head.id}"]
    if head.status is Status.QUEUED:
        lines = _waiting(record, around)
        if head.cause:
            lines.append(f"Attempt {len(head.attempts)} ended ({head.cause}): {head.detail}")
        return lines
    if head.stop:
        left = show_duration(max(0, head.stop.kill_at - record.now))
        lines = [f"Stopping on {record.worker}, with {left} of its grace left: {head.stop.detail}"]
    else:
        lines = [f"Running on {record.worker} for {show_duration(record.elapsed or 0)}."]
    for worker in (each for each in around.workers if head.id in each.jobs):
        for holding in (each for each in worker.holdings if each.job == head.id and each.waiting):
            room = room_of(worker.view(around.workers))
            wants = f"{holding.wants}. Free there: {room}" if holding.wants else "its turn to load"
            lines.append(f"At the start of a stage, it waits for {wants}.")
    if not any(worker.name == record.worker for worker in around.workers):
        lines.append("That worker has gone silent.")
    return lines


def _waiting(record: Record, around: Surroundings) -> list[str]:
    head = record.head
    holds = {
        Hold.DEPENDENCY: f"Waits for {head.awaited}, which it depends on.",
        Hold.IDENTICAL: f"Waits for the identical job {head.awaited}, to share its result.",
        Hold.QUEUE_PAUSED: f"Its queue is paused. Go on with: jobyard unpause {head.queue}",
        Hold.BATCH_PAUSED: f"Its batch is paused. Go on with: jobyard unpause {head.batch}",
        Hold.MAX_PARALLEL: f"Waits its turn in batch {head.batch}, under its max_parallel.",
    }
    if head.hold in holds:
        lines = [holds[head.hold]]
    elif head.hold is Hold.BACKOFF:
        left = show_duration(max(0, (head.due or 0) - record.now))
        lines = [f"Retry {head.errors} of {record.spec.options.retries} is due in {left}."]
    else:
        lines = []
    serving = [worker for worker in around.workers if head.queue in worker.queues]
    taking = [worker for worker in serving if not (worker.draining or worker.leaving)]
    if not serving:
        return lines + _unserved(head, around)
    if not taking:
        return [*lines, f"Every worker of the queue {head.queue!r} is draining or leaving."]
    if head.hold is Hold.RESOURCES:
        return _short_of(decode(head.need or "{}", Need), taking, around.workers)
    if lines:
        return lines
    place = f"{counted(around.ahead, 'job')} ahead of it" if around.ahead else "next"
    if all(len(worker.jobs) >= worker.slots for worker in taking):
        slots = sum(worker.slots for worker in taking)
        return [f"Waits for a slot: {place} in {head.queue!r}, with {counted(slots, 'slot')} busy."]
    return [f"Waits for a worker to take it: {place} in {head.queue!r}."]


def beyond_all(need: Need, workers: list[Worker]) -> str | None:
    """A warning, if none of these workers could ever meet a need."""
    if any(could_ever_fit(need, worker.capacity) for worker in workers):
        return None
    most = {str(room_of(Node(each.capacity, Reading(each.capacity.memory)))) for each in workers}
    have = "; ".join(sorted(most)[:5])
    return f"It needs {need}, which no live worker of its queue has. They have: {have}."


def _short_of(need: Need, taking: list[Worker], workers: list[Worker]) -> list[str]:
    if warning := beyond_all(need, taking):
        return [f"Waits for a larger worker. {warning}"]
    able = [worker for worker in taking if could_ever_fit(need, worker.capacity)]
    free = [
        f"Free on {each.name}: {counted(each.slots - len(each.jobs), 'slot')}, "
        f"{room_of(each.view(workers))}."
        for each in able[:5]
    ]
    return [f"Waits for {need}.", *free]


def _unserved(head: Head, around: Surroundings) -> list[str]:
    mend = f"Start one: jobyard worker -Q {head.queue}"
    if served := {queue for worker in around.workers for queue in worker.queues}:
        mend = f"{suggest(head.queue, served)} Or s{mend[1:]}"
    return [f"Waits: no worker serves this queue ({head.queue!r}).", mend]
