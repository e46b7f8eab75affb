"""A joblib backend. Importing this registers it under the name "jobyard"."""

import contextlib
import secrets
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import joblib
from joblib.parallel import AutoBatchingMixin, ParallelBackendBase

from tasks_pkg.client.executor import JobFuture, PoolExecutor
from tasks_pkg.client.pool import Pool
from tasks_pkg.model.errors import InvalidInput, JobyardError
from tasks_pkg.runtime.chunks import run_calls
from tasks_pkg.store.blobs import payloads

__all__ = ["PoolBackend"]


class PoolBackend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    """Each of joblib's batches is a job with the pool's options, deleted unless it fails."""

    default_n_jobs = -1
    supports_retrieve_callback = True
    uses_threads = supports_sharedmem = False

    def __init__(self, pool: Pool | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        pool = pool or Pool()
        self._pool = pool.options(name=pool.defaults.name or "joblib", cache=False, draft=False)
        self._executor = PoolExecutor(self._pool)
        self._open: dict[JobFuture, Any] = {}
        """Each with its `Parallel`, since several may share this backend."""

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise InvalidInput("n_jobs=0 would run nothing. Give -1 for all the pool's slots.")
        n_jobs = n_jobs or -1
        # With 1, joblib would run everything here.
        return n_jobs if n_jobs > 0 else max(2, self._pool._slots() + 1 + n_jobs)

    def submit(self, func: Callable[[], Any], callback: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future = started = self._executor.submit(run_calls, func, secrets.token_hex(8))
            self._open[started] = callback.parallel
        except JobyardError as error:  # From a callback's thread, it would be lost.
            future.set_exception(error)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: JobFuture) -> Any:
        self._open.pop(out, None)
        values = out.result().values
        self._remove(out)
        return values

    def abort_everything(self, ensure_ready: bool = True) -> None:
        for future, parallel in reversed(list(self._open.items())):
            if getattr(parallel, "_aborting", True) and self._open.pop(future, None):
                self._remove(future)

    def terminate(self) -> None:
        self.reset_batch_stats()

    def _remove(self, future: JobFuture) -> None:
        with contextlib.suppress(JobyardError):
            blobs = payloads.blobs_of(future.job._record().spec)
            future.job.delete(force=True)
            for name in blobs:
                self._pool._store.blobs.delete(name)


joblib.register_parallel_backend("jobyard", PoolBackend)
