"""Provides a joblib backend, which importing this module registers under the name "jobyard"."""

import contextlib
import secrets
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import joblib
from joblib.parallel import AutoBatchingMixin, ParallelBackendBase

from tasks_pkg.client.executor import JobFuture, PoolExecutor
from tasks_pkg.client.pool import Pool
from tasks_pkg.client.pool_internals import connection_of, defaults_of
from tasks_pkg.model.errors import InvalidInput, JobyardError
from tasks_pkg.runtime.chunks import run_calls
from tasks_pkg.service import control
from tasks_pkg.service.reading import query

__all__ = ["PoolBackend"]


class PoolBackend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    """Runs each of joblib's batches as a job with the pool's options.

    A job is deleted once its results have been read. A failed job is kept.
    """

    default_n_jobs = -1
    supports_retrieve_callback = True
    uses_threads = supports_sharedmem = False

    def __init__(self, pool: Pool | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        pool = pool or Pool()
        self._pool = pool.options(name=defaults_of(pool).name or "joblib", cache=False, draft=False)
        self._executor = PoolExecutor(connection_of(self._pool), self._pool.submit)
        self._open: dict[JobFuture, Any] = {}
        """Each open future maps to its `Parallel`, since several may share this backend."""

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        """Return how many batches to run at once. A negative number counts back from all slots."""
        if n_jobs == 0:
            raise InvalidInput("n_jobs=0 would run nothing. Give -1 for all the pool's slots.")
        n_jobs = n_jobs or -1
        if n_jobs > 0:
            return n_jobs
        slots = query.count_slots(connection_of(self._pool), defaults_of(self._pool).queue)
        return max(2, slots + 1 + n_jobs)  # With 1, joblib would run everything in this process.

    def submit(self, func: Callable[[], Any], callback: Any) -> Future[Any]:
        """Submit one of joblib's batches, and have `callback` called when it ends."""
        future: Future[Any]
        try:
            future = self._executor.submit(run_calls, func, secrets.token_hex(8))
            self._open[future] = callback.parallel
        except JobyardError as error:  # If it were raised in a callback's thread, it would be lost.
            future = Future()
            future.set_exception(error)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: JobFuture) -> Any:
        """Return a finished batch's values and delete its job, or raise its error."""
        self._open.pop(out, None)
        values = out.result().values
        self._delete(out)
        return values

    def abort_everything(self, ensure_ready: bool = True) -> None:
        """Delete the open jobs of each `Parallel` that is aborting."""
        for future, parallel in control.in_stop_order(self._open.items()):
            # joblib has no public way to say which of the calls that share a backend is aborting.
            if getattr(parallel, "_aborting", True) and self._open.pop(future, None):
                self._delete(future)

    def terminate(self) -> None:
        """Forget the timings from which joblib chose the size of its batches."""
        self.reset_batch_stats()

    def _delete(self, future: JobFuture) -> None:
        with contextlib.suppress(JobyardError):
            control.delete_with_arguments(connection_of(self._pool), future.job.id)


joblib.register_parallel_backend("jobyard", PoolBackend)
