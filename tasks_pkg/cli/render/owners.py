"""Prints owners' shares and quotas, and the pool's rules for sharing."""

from collections.abc import Sequence

from tasks_pkg.cli.display import print_table, print_text
from tasks_pkg.model.pool.owners import Order, Quota
from tasks_pkg.model.values.units import show_duration
from tasks_pkg.scheduling.explain_sharing import NO_OWNER, RULE
from tasks_pkg.service.views.owners import OwnerView, SharingView


def print_owners(owners: Sequence[OwnerView]) -> None:
    """Print a table with a row for each owner."""
    rows = [
        [
            owner.name or NO_OWNER,
            f"{owner.share:.0%}",
            f"{owner.held.slots:g}",
            f"{owner.held.gpus:.3g}",
            str(owner.quota),
            f"{owner.slot_hours:,.1f} slot-hours, {owner.gpu_hours:,.1f} GPU-hours",
        ]
        for owner in owners
    ]
    print_table(["OWNER", "SHARE", "SLOTS", "GPUS", "QUOTA", "LAST 7 DAYS"], rows)


def print_quota(name: str, owners: Sequence[OwnerView]) -> None:
    quota = next((owner.quota for owner in owners if owner.name == name), Quota())
    print_text(f"{name} may hold at most {quota}." if str(quota) else f"{name} has no quota.")


def print_rules(view: SharingView) -> None:
    in_one_line = "Jobs go by priority and age, whoever owns them."
    print(f"The order is {view.order}. {RULE if view.order is Order.FAIR else in_one_line}")
    print(f"A job runs for {show_duration(view.min_run_time)} before it may first be preempted.")
