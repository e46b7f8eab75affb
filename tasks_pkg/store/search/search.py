"""Lists the jobs that a filter may match, a page at a time, from the smallest index."""

from collections.abc import Container, Iterator, Sequence

from more_itertools import chunked

from tasks_pkg.model.record import JobState
from tasks_pkg.model.states import Status
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import PAGE, RedisClient, decoded
from tasks_pkg.store.jobs.indexes import count_in, ids_below
from tasks_pkg.store.search.page import JobPage
from tasks_pkg.tables.filters import JobFilter


class Search:
    """The pool's indexes of jobs."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def pages(
        self, wanted: JobFilter, first_size: int = PAGE, unwanted_batches: Container[str] = ()
    ) -> Iterator[JobPage]:
        """Yield pages that have all the matches among their jobs, newest first.

        The caller may add to `unwanted_batches` as it goes. Their jobs are then mostly skipped.
        """
        indexes = self._smallest_indexes(wanted)
        below, size = wanted.below_seq or float("inf"), min(first_size, PAGE)
        while found := ids_below(self._client, indexes, below, size):
            page, below, size = JobPage(self._client, found.jobs), found.last_seq, PAGE
            yield page
            for last in page.states(page.jobs[-1:]).values():
                if wanted.since is not None and last.created < wanted.since:
                    return
                if last.batch and last.batch in unwanted_batches:
                    below = self._past_batch(last.batch, below)

    def oldest(self, status: Status, count: int) -> list[str]:
        index = keys.by_status(status)
        return decoded(self._client.call(lambda redis: redis.zrange(index, 0, count - 1)))

    def pages_of(self, jobs: Sequence[str]) -> Iterator[JobPage]:
        return (JobPage(self._client, page) for page in chunked(jobs, PAGE))

    def states(self, jobs: Sequence[str]) -> dict[str, JobState]:
        """Read only the states of those of some jobs that exist."""
        pages = self.pages_of(jobs)
        return {job: state for page in pages for job, state in page.states(page.jobs).items()}

    def _smallest_indexes(self, wanted: JobFilter) -> list[str]:
        """Return the group of indexes that has the fewest jobs, of those that have every match."""
        choices = [[keys.by_tag(tag)] for tag in wanted.tags]
        if wanted.statuses:
            choices.append([keys.by_status(status) for status in set(wanted.statuses)])
        if wanted.queue is not None:
            choices.append([keys.by_queue(wanted.queue)])
        if wanted.project is not None:
            choices.append([keys.by_project(wanted.project)])
        if batch := wanted.batch:
            statuses = set(wanted.statuses or Status)
            choices.append([keys.members_by_status(batch, status) for status in statuses])
        return min(choices, key=lambda group: count_in(self._client, group), default=[keys.jobs()])

    def _past_batch(self, batch: str, below: float) -> float:
        """Return the `seq` of a batch's first job, unless other jobs lie between it and `below`."""
        indexes = [keys.members_by_status(batch, status) for status in Status]
        firsts = self._client.read_together(
            *(("ZRANGE", index, 0, 0, "WITHSCORES") for index in indexes)
        )
        start = min([below, *(float(first[1]) for first in firsts if first)])
        of_pool, *of_batch = self._client.read_together(
            *(("ZCOUNT", index, start, f"({below}") for index in (keys.jobs(), *indexes))
        )
        return start if of_pool == sum(of_batch) else below
