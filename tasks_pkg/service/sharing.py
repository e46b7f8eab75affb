"""Sets quotas and the pool's rules for sharing, and says whose jobs an action would touch."""

from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Real

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import parsers
from tasks_pkg.model.pool.owners import Order, check_owner
from tasks_pkg.model.values.units import counted, parse_duration
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import search

_LARGEST_QUOTA = 1_000_000
_OWNERS_NAMED = 10


def set_quota(connection: Connection, owner: object, limits: Mapping[str, object]) -> None:
    """Change an owner's limits on "slots" or "gpus". None removes one."""
    checked = {
        name: None if limit is None else _PARSERS[name](limit, name)
        for name, limit in limits.items()
    }
    connection.store.owners.set_quota(check_owner(owner, "owner"), checked)


def set_rules(connection: Connection, order: object = None, min_run_time: object = None) -> None:
    """Change those of the pool's rules that are not None."""
    new_order = None if order is None else parsers.check_choice(Order, order, "order")
    if min_run_time is not None:
        connection.store.owners.set_min_run_time(parse_duration(min_run_time, "min_run_time"))
    if new_order:
        connection.store.owners.set_order(new_order)


def whose_jobs(connection: Connection, jobs: Sequence[str]) -> str | None:
    """Return a sentence that counts other people's among these jobs, or None if there are none."""
    owners = search.values_of(connection.store, jobs, "job.owner").values()
    counts = Counter(owner for owner in owners if owner and owner != connection.settings.owner)
    if not counts:
        return None
    parts = [f"{counted(count, 'job')} of {owner}" for owner, count in counts.most_common()]
    if (hidden := len(parts) - _OWNERS_NAMED) > 0:
        parts[_OWNERS_NAMED:] = [f"those of {hidden:,} more"]
    return f"This includes other people's jobs: {', '.join(parts)}."


def _parse_gpus(value: object, what: str) -> float:
    count = float(value) if isinstance(value, Real) and not isinstance(value, bool) else -1
    if 0 <= count <= _LARGEST_QUOTA:
        return count
    raise InvalidInput(f"{what}={value!r} is invalid. Give a number of GPUs, such as 2 or 0.5.")


_PARSERS = {"slots": parsers.integer(0, _LARGEST_QUOTA), "gpus": _parse_gpus}
