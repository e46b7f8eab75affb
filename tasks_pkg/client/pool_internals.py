"""Gives Jobyard's own commands and integrations the parts of a `Pool` that users do not see.

These are not members of `Pool`, because every later release would have to keep those.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tasks_pkg.client.pool import Pool
    from tasks_pkg.model.options import Options
    from tasks_pkg.service.connection import Connection


def connection_of(pool: "Pool") -> "Connection":
    """Return a pool's connection, which the services take."""
    return pool._connection  # noqa: SLF001


def defaults_of(pool: "Pool") -> "Options":
    """Return the options that a job would get if it were submitted through this handle now."""
    return pool._defaults()  # noqa: SLF001
