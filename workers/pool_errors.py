"""Names the errors that describe the pool's condition, as opposed to a bug or a job's fault."""

from tasks_pkg.model.errors import NewerFormat, PoolFull, PoolUnreachable

POOL_ERRORS = (PoolUnreachable, PoolFull, NewerFormat)
"""The heartbeat reports these and acts on them, so the worker's other threads pass over them."""

CANNOT_RECORD = (PoolUnreachable, NewerFormat)
"""These end an attempt without an outcome. A full Redis still takes one, so it is not here."""
