"""The handles on a set of shards and on one hand-out. Jobs import this, so it stays light."""

import contextlib
import functools
import os
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from tasks_pkg.model import shards as rules
from tasks_pkg.model.errors import InvalidInput, JobyardError, NotFound, ShardsFailed, WrongState
from tasks_pkg.model.handles import Dependable
from tasks_pkg.model.shards import Failure, Files, Progress, Range
from tasks_pkg.model.values.text import one_line
from tasks_pkg.model.values.units import Duration, counted, parse_duration
from tasks_pkg.runtime.current import current_job

if TYPE_CHECKING:
    from tasks_pkg.client.batch import Batch
    from tasks_pkg.client.pool import Pool, Target

_PASSED = (
    "was counted as done when the loop asked for the next one. "
    "Give each thread a loop of its own, or use take()."
)
_NAMED = 5
_RECHECK = 1.0
_REDRAW = 0.25
_DESERTED = 2.0
"""Seconds without any progress after which `wait` asks whether all the consumers have failed."""


class Shard:
    """One hand-out of the records from `start` up to `end`. Only its first report counts."""

    def __init__(self, shards: "Shards", hand_out: str, stored_as: str, extent: Range) -> None:
        self._shards = shards
        self.id, self._stored_as = hand_out, stored_as
        self.name, self.start, self.end, self.epoch, self.kind, self.version = extent
        self._thread = threading.current_thread()
        self._pid = os.getpid()
        self._reported = self._was_passed = False

    def __repr__(self) -> str:
        return f"<Shard {self.name}[{self.start}:{self.end}] {self.kind}, epoch {self.epoch}>"

    def __enter__(self) -> Self:
        if self._was_passed:
            self._recant()
            raise WrongState(f"{self!r} {_PASSED}")
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, frames: TracebackType | None
    ) -> bool:
        """An exception is the shard's failure, and goes no further. A stop or an exit does."""
        if self._pid != os.getpid():  # A fork has a copy of this block, and no say in it.
            return False
        if error is None:
            self.done()
        elif not isinstance(error, Exception) or self._reported:
            if self._was_passed:
                self._recant()
            self._give_back()
            return False
        else:
            traceback.print_exception(error)
            self.fail(f"{type(error).__name__}: {error}")
        return True

    def done(self, counters: Mapping[str, Any] | None = None) -> None:
        """Complete it, and add `counters` to the totals."""
        self._report("done", counters=rules.check_counters({} if counters is None else counters))

    def fail(self, message: object = "It was reported as failed.") -> None:
        """Put it back for another try, or list it as failed if it has none left."""
        self._report("fail", message=one_line(str(message), 1000))

    def _give_back(self) -> None:
        # Should the pool be out of reach, the end of the holder's lease returns it.
        with contextlib.suppress(JobyardError, OSError):
            self._report("back")

    def _recant(self) -> None:
        report = {"id": self._stored_as, "outcome": "recant", "message": f"It {_PASSED}"}
        self._shards._ask("exchange", report, None, [])

    def _report(self, outcome: str, **details: object) -> None:
        if not self._reported:
            self._shards._exchange(self, {"outcome": outcome, **details}, take=False)
        elif self._was_passed and (outcome == "fail" or details.get("counters")):
            warnings.warn(f"This report is lost: its shard {_PASSED}", stacklevel=3)


class Shards(Dependable):
    """Ranges of records, handed to whoever asks until all are done.

    `Shards(id)` finds a set in the job's own pool, or outside a job in the default pool.
    """

    kind = "shards"

    def __init__(self, id: str, *, _pool: "Pool | None" = None) -> None:
        if not isinstance(id, str):
            raise InvalidInput(f"The id of a set of shards is text, not {id!r:.80}.")
        self._given_pool = _pool
        self._open: dict[str, Shard] = {}
        job = current_job()
        try:
            if job.id is None:
                raise NotFound
            self.id = job._ask("", "find_shards", id, kind=None)
            self._ask: Callable[..., Any] = self._ask_supervisor
        except NotFound:
            if job.id and not _pool:
                raise
            from tasks_pkg.client.shard_lease import ShardLease

            self.id = self._pool._store.shards.resolve(id)
            self._ask = functools.partial(ShardLease.of(self._pool.connection).ask, self.id)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shards, (self.id,)

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shards) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        with contextlib.suppress(JobyardError):
            return f"<Shards {self.id}: {self.progress()}>"
        return f"<Shards {self.id}>"

    def __iter__(self) -> Iterator[Shard]:
        """Each is completed when the next is asked for, and given back if the loop is left."""
        last, pid, has_waited = None, os.getpid(), False
        try:
            while True:
                unreported = last if last and not last._reported else None
                found = self._exchange(unreported, {"outcome": "done"}, take=True)
                if unreported:
                    unreported._was_passed = True
                if isinstance(found, Shard):
                    yield (last := found)
                elif found:
                    has_waited = True
                    self._ask("await_news", _RECHECK)
                else:
                    return
        finally:
            # A fork that exits has a copy of this loop, and no say in it.
            if last and os.getpid() == pid:
                last._give_back()
            if has_waited and os.getpid() == pid:
                with contextlib.suppress(JobyardError, OSError):
                    self._ask("close")

    @property
    def finished(self) -> bool:
        """Whether every shard, of every kind and epoch, is done or has failed."""
        progress = self.progress()
        return progress.ended == progress.size

    def take(self) -> Shard | None:
        """The next shard, or None if none is free now."""
        found = self._exchange(None, {}, take=True)
        return found if isinstance(found, Shard) else None

    def add(self, files: Files, kind: str = "training", version: int | str | None = None) -> Self:
        """Add shards. Those for "evaluation" or "prediction" go first, and have one epoch."""
        self._ask(
            "add", rules.check_files(files), rules.check_kind(kind), rules.check_version(version)
        )
        return self

    def progress(self) -> Progress:
        return Progress(*self._ask("progress"))

    def failures(self, limit: int | None = None) -> list[Failure]:
        """The shards that have used up their retries, each with its last `message`."""
        limit = None if limit is None else rules.whole(limit, "limit", 0)
        return [Failure(*each) for each in self._ask("failures", limit)]

    def retry(self) -> Self:
        """Put the failed shards back, with fresh retries."""
        self._ask("retry")
        return self

    def run(self, fn: "Target", workers: int = 1) -> "Batch":
        """Start jobs that each call `fn(shards)`. A command gets the id as its `shards`."""
        from tasks_pkg.client.consumers import start_consumers

        return start_consumers(self._pool, self, fn, rules.whole(workers, "workers", 1))

    def wait(self, timeout: Duration | None = None, *, progress: bool = True) -> bool:
        """Whether it finished in time. It raises if it did so with failed shards."""
        seconds = float("inf") if timeout is None else parse_duration(timeout, "timeout")
        until = time.monotonic() + seconds
        with contextlib.ExitStack() as stack:
            draw = self._open_bar(stack) if progress else None
            await_news: Callable[[float], object]
            if self._ask == self._ask_supervisor:
                look, await_news = self.progress, functools.partial(self._ask, "await_news")
            else:  # A desk of its own keeps to the timeout in an outage.
                session = self._pool.connection.patient_store(until).shards.session(self.id)
                stack.callback(session.close)
                look, await_news = session.progress, session.await_news
            last, moved = None, 0.0
            while True:
                now = look()
                if draw:
                    draw(now.ended, now.size, f"Shards {self.id}: {now}")
                if now.ended == now.size or (left := until - time.monotonic()) <= 0:
                    break
                if now != last or now.doing:
                    last, moved = now, time.monotonic()
                elif time.monotonic() > moved + _DESERTED and self._given_pool:
                    from tasks_pkg.client.consumers import require_consumers

                    require_consumers(self._given_pool, self.id, now)
                    moved = time.monotonic()
                await_news(min(left, _REDRAW))
        if now.failed and now.ended == now.size:
            named = "".join(f"\n  {each}" for each in self.failures(_NAMED))
            raise ShardsFailed(
                f"{counted(now.failed, 'shard')} of {now.size:,} failed in {self.id}; "
                f"failures() lists them, and retry() puts them back.{named}"
            )
        return now.ended == now.size

    def delete(self) -> None:
        """Remove the set, with its counters. Whoever still works on it gets an error."""
        self._pool._store.shards.delete(self.id)

    @property
    def _pool(self) -> "Pool":
        from tasks_pkg.client.pool import Pool

        self._given_pool = self._given_pool or Pool()
        return self._given_pool

    def _ask_supervisor(self, *words: object) -> Any:
        return current_job()._ask("", "shards", os.getpid(), self.id, *words, kind=None)

    def _exchange(self, shard: Shard | None, report: dict[str, Any], *, take: bool) -> Shard | int:
        """A new shard, or else how many others hold that may come back."""
        hand_out = os.urandom(8).hex() if take else None
        thread = threading.current_thread()
        own = [each.id for each in list(self._open.values()) if each._thread is thread]
        try:
            found = self._ask("exchange", shard and report | {"id": shard.id}, hand_out, own)
        except KeyboardInterrupt:
            # In a notebook the client lives on, and would hold for ever what it never saw.
            if hand_out:
                self._ask("exchange", {"id": hand_out, "outcome": "back"}, None, [])
            raise
        if shard:
            shard._reported = True
            self._open.pop(shard.id, None)
        stored_as, extent, held_by_others = found
        if hand_out is None or stored_as is None:
            return int(held_by_others)
        self._open[hand_out] = taken = Shard(self, hand_out, stored_as, Range(*extent))
        return taken

    def _open_bar(self, stack: contextlib.ExitStack) -> Callable[[int, int, str], None]:
        from tasks_pkg.client.bars import open_bar

        return stack.enter_context(open_bar())
