"""Says which jobs a screen shows, and reads their table."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.record import ID_LENGTH
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading.query import Named
from tasks_pkg.service.reading.tables import read_table
from tasks_pkg.tables.filters import JobFilter
from tasks_pkg.tables.search_text import conditions_in
from tasks_pkg.tables.table import Layout, Table


class Scope(NamedTuple):
    """The jobs that match a filter, among some jobs or else in the whole pool."""

    wanted: JobFilter
    jobs: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        connection: Connection,
        search: str,
        statuses: Sequence[str] | None,
        batch: str | None,
        owner: str | None,
        jobs: Sequence[str] | None = None,
    ) -> "Scope":
        """Check a user's values. `jobs` are full ids, of which deleted ones are passed over."""
        if short := [job for job in jobs or () if len(job) != ID_LENGTH]:
            raise InvalidInput(f"{short[0]!r:.80} is not a job's whole id.")
        wanted = structs.replace(
            JobFilter.of(status=statuses, owner=owner or None),
            conditions=conditions_in(search),
            batch=connection.store.batches.resolve(batch) if batch else None,
        )
        return cls(wanted, jobs or ())

    def table(self, connection: Connection, layout: Layout, most: int) -> Table:
        named = [Named("job", job) for job in self.jobs] or None
        return read_table(connection, named, self.wanted, layout, most)
