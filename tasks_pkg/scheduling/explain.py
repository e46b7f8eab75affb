"""Says why a job is in its state."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tasks_pkg.model import capabilities
from tasks_pkg.model.errors import suggest
from tasks_pkg.model.places import images
from tasks_pkg.model.pool.owners import KeptRoom, Order
from tasks_pkg.model.pool.worker_info import Activity, WorkerInfo
from tasks_pkg.model.record import JobState, Record
from tasks_pkg.model.resources import FreeSample, Node, ResourceRequest
from tasks_pkg.model.states import Cause, Hold, Phase, Status
from tasks_pkg.model.values.units import counted, show_duration
from tasks_pkg.scheduling.avoidance import Lacks, Requirements, able_workers, avoided
from tasks_pkg.scheduling.explain_sharing import (
    explain_kept_room,
    explain_preemption,
    explain_quota,
    explain_saving_up,
    explain_turn,
    least_needed,
)
from tasks_pkg.scheduling.packing import could_ever_fit, headroom_of
from tasks_pkg.scheduling.shares import Shares, amounts_needed
from tasks_pkg.scheduling.waiting import Waiting

NO_MONITOR = (
    "No monitor is alive, so a dead worker's jobs and lost tickets are not recovered. "
    "Start one: celery -A scheduler beat"
)
_MOST_NAMED = 5
"""How many workers or jobs one part of an explanation lists."""

_PHASES = {
    Phase.BUILD: "its environment is being built, or its image fetched. Its log says more",
    Phase.PREPARE: "its worker is fetching its code, inputs and earlier files",
    Phase.RUN: "its process is starting or running",
    Phase.COLLECT: "its process has ended, and its worker is uploading its files",
    Phase.RECORD: "its worker is storing its result and the end of its log",
}


class QueueContext(NamedTuple):
    """What explains a job's wait, besides its own record."""

    workers: list[WorkerInfo]
    monitored: bool
    ahead: int
    """How many jobs are before it in its queue. If owners take turns, these are its owner's."""
    lacks: Lacks = Lacks()
    shares: Shares = Shares()
    rivals: Collection[str] = ()
    """The other owners whose jobs wait for the same workers."""
    kept: Sequence[KeptRoom] = ()
    """What is kept for the jobs that others are being preempted for."""
    saved_for: Sequence[Waiting] = ()
    """The jobs for which their owners' GPU quotas are being saved up."""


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
        lines = _explain_run(record, context.workers, context.shares)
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


def warn_of_no_able_worker(requirements: Requirements, workers: Sequence[WorkerInfo]) -> str | None:
    """Return a warning for the submitter if none of these workers could ever run a job."""
    serving = [worker for worker in workers if requirements.queue in worker.queues]
    if not serving:
        return f"No worker serves the queue {requirements.queue!r} yet; jobs wait."
    able = _supporting(requirements.requires, serving)
    if not able and (runtime := _missing_runtime(requirements.requires, serving)):
        return (
            f"No worker of the queue {requirements.queue!r} has {runtime}; jobs wait. "
            "Install that on a node, and restart its worker."
        )
    if not able:
        return (
            f"No worker of the queue {requirements.queue!r} supports "
            f"{', '.join(requirements.requires)}; jobs wait. Upgrade Jobyard on one."
        )
    warning = _warn_of_size(requirements.request, able)
    return warning and f"A job waits. {warning}"


def _supporting(requires: Sequence[str], workers: Sequence[WorkerInfo]) -> list[WorkerInfo]:
    return [worker for worker in workers if not capabilities.missing(requires, worker.supports)]


def _missing_runtime(requires: Sequence[str], workers: Sequence[WorkerInfo]) -> str | None:
    """Name the container runtime that a job needs, if some worker lacks nothing else."""
    others = capabilities.missing(requires, (capabilities.IMAGE, *images.RUNTIMES))
    if capabilities.IMAGE not in requires or not _supporting(others, workers):
        return None
    return images.name_runtimes(requires)


def _warn_of_size(need: ResourceRequest, workers: Sequence[WorkerInfo]) -> str | None:
    """Return a warning if none of these workers could ever meet a request."""
    if any(could_ever_fit(need, worker.capacity) for worker in workers):
        return None
    idle_nodes = [Node(worker.capacity, FreeSample(worker.capacity.memory)) for worker in workers]
    sizes = "; ".join(sorted({str(headroom_of(node)) for node in idle_nodes})[:_MOST_NAMED])
    return f"It needs {need}, which no live worker of its queue has. They have: {sizes}."


def _from_later_version(what: str, value: str) -> str:
    return f"It has the {what} '{value}', which a later Jobyard gave it. Upgrade to learn more."


def _explain_draft(state: JobState) -> str:
    origin = f"Reset: {state.detail}" if state.cause is Cause.RESET else "A draft."
    return f"{origin} It waits to be launched: jobyard launch {state.id}"


def _explain_run(record: Record, workers: list[WorkerInfo], shares: Shares) -> list[str]:
    state = record.state
    if state.stop:
        left = show_duration(max(0, state.stop.kill_at - record.now))
        lines = [f"Stopping on {record.worker}, with {left} of its grace left: {state.stop.detail}"]
    else:
        lines = [f"Running on {record.worker} for {show_duration(record.elapsed or 0)}."]
    lines += explain_preemption(record, shares)
    for worker in workers:
        if state.id in worker.jobs:
            lines += _explain_stage_wait(state, worker.view(workers), shares)
            if activity := worker.activities.get(state.id):
                lines += _explain_activity(activity)
    if not any(worker.name == record.worker for worker in workers):
        lines.append("That worker has gone silent.")
    return lines


def _explain_activity(activity: Activity) -> list[str]:
    lines = []
    if activity.phase is not Phase.RUN:
        doing = _PHASES.get(activity.phase, "a later Jobyard knows what that is")
        lines.append(f"In the phase {activity.phase} for {activity.seconds} s: {doing}.")
    if activity.file_store_stall:
        lines.append(
            f"The file store has not answered for {activity.file_store_stall} s, in the phase "
            f"{activity.phase}. If you stop the job, its files stay on the node."
        )
    if activity.awaited:
        awaited = ", ".join(activity.awaited[:_MOST_NAMED])
        lines.append(f"It waits for {awaited}, and lends its slot and its CPUs meanwhile.")
    return lines


def _explain_stage_wait(state: JobState, node: Node, shares: Shares) -> list[str]:
    for reservation in node.reservations:
        if reservation.job == state.id and reservation.waiting:
            if not reservation.wants:
                return ["At the start of a stage, it waits for its turn to load."]
            awaited = f"{reservation.wants}. Free there: {headroom_of(node)}"
            size = amounts_needed(reservation.wants, node.capacity, slots=0)
            quota = explain_quota(state, size, shares)
            return [f"At the start of a stage, it waits for {awaited}.", *quota]
    return []


def _explain_wait(record: Record, context: QueueContext) -> list[str]:
    state = record.state
    lines = []
    serving = [worker for worker in context.workers if state.queue in worker.queues]
    if hold := _explain_hold(record):
        lines.append(hold)
    elif any(room.job == state.id for room in context.kept):
        lines.append("Waits for the jobs that have been preempted for it to stop.")
    else:
        quota = explain_quota(state, least_needed(state.need, serving), context.shares)
        lines += quota or explain_saving_up(state, context.saved_for, context.shares)
    is_explained = bool(lines)
    taking = [worker for worker in serving if worker.takes_jobs]
    able = _supporting(state.requires, taking)
    if not serving:
        lines += _explain_unserved_queue(state.queue, context.workers)
    elif not taking:
        states = " or ".join(sorted({worker.state for worker in serving}))
        states = states if "unwell" in states else "draining or leaving"
        lines.append(f"Every worker of the queue {state.queue!r} is {states}.")
    elif not able:
        lines += _explain_lack_of_support(state, taking)
    elif state.hold is Hold.RESOURCES and state.need:
        lines += _explain_shortage(state.need, able, context.workers)
    elif not is_explained and state.route:
        lines.append(f"Waits for a slot in {state.queue!r}, on a worker that it does not avoid.")
    elif not is_explained:
        lines.append(_explain_place(state.queue, context, able))
    if able and not is_explained:
        lines += explain_kept_room(context.kept, able)[:_MOST_NAMED]
        lines += explain_turn(state, context.rivals, context.shares)
    unwell = [explain_unwell(worker.name, worker.problem) for worker in serving if worker.problem]
    lines += unwell[:_MOST_NAMED]
    lines += _explain_avoidance(state, context)[:_MOST_NAMED]
    if state.cause:
        cause = state.attempts[-1].cause if state.attempts else state.cause
        lines.append(f"Attempt {len(state.attempts)} ended ({cause}): {state.detail}")
    return lines


def explain_unwell(worker: str, problem: str) -> str:
    return f"{worker} takes no jobs until it is well again: {problem}."


def explain_gpu_errors(worker: WorkerInfo) -> list[str]:
    return [
        f"GPU {index} of {worker.name} does not answer (NVML: {error}). Check nvidia-smi there."
        for index, error in worker.gpu_errors.items()
    ]


def _explain_avoidance(state: JobState, context: QueueContext) -> list[str]:
    able = able_workers(Requirements.of(state), context.workers)
    ids = avoided(context.lacks, able)
    reasons = {worker_id: lack.text for worker_id, lack in context.lacks.for_batch.items()}
    return [
        f"It avoids {worker.name}: {reasons.get(worker.id, 'it failed there')}."
        for worker in able
        if worker.id in ids
    ]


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
    names = ", ".join(worker.name for worker in workers[:_MOST_NAMED])
    if runtime := _missing_runtime(state.requires, workers):
        return [
            f"Waits for a worker that can run its image: none in {state.queue!r} has {runtime}.",
            f"Install that on the node of one, and restart it with this Jobyard: {names}.",
        ]
    return [
        f"Waits for a worker that supports {', '.join(state.requires)}.",
        f"Upgrade Jobyard on a worker of the queue {state.queue!r}, such as: {names}.",
    ]


def _explain_shortage(
    need: ResourceRequest, able: list[WorkerInfo], workers: list[WorkerInfo]
) -> list[str]:
    if warning := _warn_of_size(need, able):
        return [f"Waits for a larger worker. {warning}"]
    lines = [f"Waits for {need}."]
    large_enough = [worker for worker in able if could_ever_fit(need, worker.capacity)]
    for worker in large_enough[:_MOST_NAMED]:
        slots = counted(worker.free_slots, "slot")
        lines.append(f"Free on {worker.name}: {slots}, {headroom_of(worker.view(workers))}.")
        if need.gpus:
            lines += explain_gpu_errors(worker)
    return lines


def _explain_place(queue: str, context: QueueContext, workers: list[WorkerInfo]) -> str:
    place = f"{counted(context.ahead, 'job')} ahead of it" if context.ahead else "next"
    if context.rivals and context.shares.rules.order is Order.FAIR:
        place += " among its owner's"
    if not any(worker.free_slots for worker in workers):
        slots = counted(sum(worker.slots for worker in workers), "slot")
        return f"Waits for a slot: {place} in {queue!r}, with {slots} busy."
    return f"Waits for a worker to take it: {place} in {queue!r}."
