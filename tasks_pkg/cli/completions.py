"""Suggests the pool's ids and names to the shell. It never starts a pool or prints an error."""

import re

_NEEDS_NO_QUOTES = re.compile(r"[\w.@+-]+")


def jobs() -> list[str]:
    """Suggest the ids of recent jobs."""
    from tasks_pkg.service.reading import names

    return _safe_for_shell(names.recent_jobs())


def batches() -> list[str]:
    """Suggest the names of batches."""
    from tasks_pkg.service.reading import names

    return _safe_for_shell(names.batches())


def queues() -> list[str]:
    """Suggest the queues that live workers serve."""
    from tasks_pkg.service.reading import names

    return _safe_for_shell(names.queues())


def workers() -> list[str]:
    """Suggest the names of live workers."""
    from tasks_pkg.service.reading import names

    return _safe_for_shell(names.workers())


def jobs_and_batches() -> list[str]:
    """Suggest both jobs and batches."""
    return jobs() + batches()


def queues_and_batches() -> list[str]:
    """Suggest both queues and batches."""
    return queues() + batches()


def _safe_for_shell(words: list[str]) -> list[str]:
    return [word for word in words if _NEEDS_NO_QUOTES.fullmatch(word)]
