"""The pool's names, for the shell to complete. This must neither start a pool nor complain."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from tasks_pkg.model.errors import JobyardError

if TYPE_CHECKING:
    from tasks_pkg.store import Store

_NEEDS_NO_QUOTES = re.compile(r"[\w.@+-]+")


def jobs() -> list[str]:
    return _ask(lambda store: (each.state.id for each in store.records.find(limit=200)))


def batches() -> list[str]:
    return _ask(lambda store: (each.name for each in store.batches.all()))


def queues() -> list[str]:
    return _ask(lambda store: (name for each in store.workers.read()[0] for name in each.queues))


def workers() -> list[str]:
    return _ask(lambda store: (each.name for each in store.workers.read()[0]))


def jobs_and_batches() -> list[str]:
    return jobs() + batches()


def queues_and_batches() -> list[str]:
    return queues() + batches()


def _ask(read: "Callable[[Store], Iterable[str]]") -> list[str]:
    from tasks_pkg.settings import Settings
    from tasks_pkg.store import Store

    try:
        names = dict.fromkeys(read(Store.of(Settings.load()).without_retries()))
    except JobyardError:
        return []
    return list(filter(_NEEDS_NO_QUOTES.fullmatch, names))
