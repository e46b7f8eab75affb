"""Says how turns, quotas and preemption bear on a job."""

import shlex
from collections.abc import Collection, Sequence

from tasks_pkg.model.pool.owners import UNKNOWN, Amounts, KeptRoom, Order, Quota, Standing
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.record import JobState, Record
from tasks_pkg.model.resources import Capacity, ResourceRequest
from tasks_pkg.model.values.units import show_duration
from tasks_pkg.scheduling.avoidance import able_workers
from tasks_pkg.scheduling.preemption.planning import protected_for
from tasks_pkg.scheduling.shares import Shares, amounts_needed
from tasks_pkg.scheduling.turns import is_saved_up_for
from tasks_pkg.scheduling.waiting import Waiting, turn_of

RULE = "The owner with the smallest share goes first, or in a tie the one who used least lately."
NO_OWNER = "(no owner)"
_OWNERS_NAMED = 5


def least_needed(need: ResourceRequest, workers: Sequence[WorkerInfo]) -> Amounts:
    """Return what a request counts as against a quota, on the worker where that is least."""
    capacities = [worker.capacity for worker in workers] or [Capacity()]
    on_each = (amounts_needed(need, capacity) for capacity in capacities)
    return min(on_each, key=lambda amounts: amounts.gpus)


def jobs_in_line(
    waiting: Sequence[Waiting], workers: Sequence[WorkerInfo], shares: Shares
) -> list[Waiting]:
    """Return those waiting jobs that these workers could run within the quotas."""

    def is_in_line(job: Waiting) -> bool:
        able = able_workers(job.requirements, workers)
        exceeds = shares.is_beyond_quota if job.preemptible else shares.blocking_quota
        return bool(able) and not exceeds(job.owner, least_needed(job.need, able))

    return [job for job in waiting if is_in_line(job)]


def jobs_saved_up_for(
    waiting: Sequence[Waiting], workers: list[WorkerInfo], shares: Shares
) -> list[Waiting]:
    """Return those waiting jobs for which their owners' GPU quotas are being saved up."""

    def is_saved_for(job: Waiting) -> bool:
        nodes = (worker.view(workers) for worker in able_workers(job.requirements, workers))
        return any(is_saved_up_for(turn_of(job, node), shares) for node in nodes)

    return [job for job in waiting if job.passes and is_saved_for(job)]


def explain_turn(state: JobState, rivals: Collection[str], shares: Shares) -> list[str]:
    """Say whose turn comes before that of a job's owner, and whose jobs may be preempted for it."""
    owner, lines = state.owner or UNKNOWN, []
    if rivals and shares.rules.order is Order.FAIR:
        earlier = [rival for rival in rivals if shares.rank(rival) < shares.rank(owner)]
        place = f"comes after {_with_shares(earlier, shares)}" if earlier else "is next"
        lines.append(
            f"{RULE} {owner or NO_OWNER} holds {shares.of(owner):.0%} of the pool, and {place}."
        )
    yielding = [
        other
        for other, standing in shares.standings.items()
        if standing.preemptible.slots and shares.of(other) > shares.of(owner)
    ]
    if yielding and not state.preemptible:  # Preempting for a preemptible job has stricter rules.
        lines.append(
            f"Preemptible jobs of {_with_shares(yielding, shares)} may be stopped for it, "
            "once they have had their minimum run time."
        )
    return lines


def _with_shares(owners: Sequence[str], shares: Shares) -> str:
    ranked = sorted(owners, key=shares.rank)
    named = [f"{owner or NO_OWNER} ({shares.of(owner):.0%})" for owner in ranked]
    if (hidden := len(named) - _OWNERS_NAMED) > 0:
        named[_OWNERS_NAMED:] = [f"{hidden} more"]
    return ", ".join(named)


def warn_of_quota(owner: str, needed: Amounts, quota: Quota | None) -> str | None:
    """Return a warning if a job that is not preemptible needs more than its owner's whole quota."""
    if not Shares({owner: Standing(quota=quota)}).blocking_quota(owner, needed):
        return None
    return f"It needs more than {owner}'s whole quota of {quota}, so it cannot start under that."


def explain_quota(state: JobState, needed: Amounts, shares: Shares) -> list[str]:
    """Name the quota that keeps a job or its stage back, if any does."""
    owner = state.owner or UNKNOWN
    standing = shares.standing(owner)
    if state.preemptible:
        if not shares.is_beyond_quota(owner, needed):
            return []
        return [f"Waits for idle capacity, being beyond {owner}'s quota of {standing.quota}."]
    limit = shares.blocking_quota(owner, needed)
    if not (limit and standing.quota):
        return []
    held, wanted = getattr(standing.held - standing.preemptible, limit), getattr(needed, limit)
    quota = Quota(**{limit: getattr(standing.quota, limit)})
    in_use = (
        f"Waits under {owner}'s quota of {quota}: it needs {wanted:.3g}, with {held:.3g} in use."
    )
    return [
        warn_of_quota(owner, needed, quota) or in_use,
        f"Raise the quota with: jobyard quota {shlex.quote(owner)} --{limit} N",
        "Or submit the job with --preemptible, to use idle capacity beyond the quota.",
    ]


def explain_saving_up(state: JobState, saved_for: Sequence[Waiting], shares: Shares) -> list[str]:
    """Name the earlier job to which a job must leave its owner's GPU quota, if there is one."""
    if state.preemptible or not state.need.gpus:
        return []
    owner = state.owner or UNKNOWN
    earlier = [job.job for job in saved_for if job.owner == owner and job.is_earlier_than(state)]
    quota = shares.standing(owner).quota
    return [
        f"Waits under {owner}'s quota of {quota}, which is being saved up for the larger job {job}."
        for job in earlier[:1]
    ]


def explain_kept_room(kept: Sequence[KeptRoom], workers: Sequence[WorkerInfo]) -> list[str]:
    """Say why some of what looks free on these workers' nodes is not."""
    names = {worker.node: worker.name for worker in workers}
    return [
        f"Room on {names[room.node]} is kept for job {room.job}, while others stop for it."
        for room in kept
        if room.node in names
    ]


def explain_preemption(record: Record, shares: Shares) -> list[str]:
    """Say whether a running job is being preempted, or when it may be."""
    state = record.state
    attempt = state.attempts[-1]
    if not state.preemptible or state.stop or attempt.in_terminal:
        return []
    if attempt.preemption:
        left = show_duration(max(0, attempt.preemption.kill_at - record.now))
        return [f"{attempt.preemption.detail} It has {left} of its grace left, and resumes later."]
    protected = protected_for(shares.rules.min_run_time, state.preemptions)
    left_to_run = attempt.started + protected - record.now
    when = f"in {show_duration(left_to_run)}" if left_to_run > 0 else "at any time"
    return [f"It may be preempted {when}, if its owner has more than their share or quota."]
