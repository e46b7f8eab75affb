"""Defines the stream of changes."""

import asyncio
import itertools
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor

from litestar import get
from litestar.di import NamedDependency
from litestar.exceptions import TooManyRequestsException
from litestar.params import SkipValidation
from litestar.response import ServerSentEvent, ServerSentEventMessage

from tasks_pkg.model.codec import encode
from tasks_pkg.service.browsing.changes import PoolWatcher
from tasks_pkg.service.connection import Connection
from tasks_pkg.web.api.parameters import Pool

MOST_STREAMS = 100
_WAITS_BETWEEN_SIGNS_OF_LIFE = 8


class Streams:
    """Runs the open streams of one server, each with a thread that waits for Redis."""

    def __init__(self) -> None:
        self.count = 0
        self._is_closing = False

    def close(self) -> None:
        """End every stream. A server that is shutting down would otherwise wait for them."""
        self._is_closing = True

    async def follow(self, connection: Connection) -> AsyncIterator[ServerSentEventMessage]:
        watcher, thread = PoolWatcher(connection), ThreadPoolExecutor(1)
        self.count += 1
        try:
            for turn in itertools.count(1):
                if self._is_closing:
                    return
                if changes := await asyncio.wrap_future(thread.submit(watcher.wait)):
                    yield ServerSentEventMessage(encode(changes))
                elif turn % _WAITS_BETWEEN_SIGNS_OF_LIFE == 0:
                    yield ServerSentEventMessage("{}", event="alive")
        finally:
            self.count -= 1
            thread.submit(watcher.close)
            thread.shutdown(wait=False)


@get("/changes", media_type="text/event-stream")
async def follow_changes(
    pool: Pool, streams: NamedDependency[SkipValidation[Streams]]
) -> ServerSentEvent:
    """Stream the pool's changes as server-sent events, which say what to read again.

    `ids` has the jobs, batches and shard sets that have changed, and `only_output` says that they
    have only printed or logged. With `everything`, anything may have changed. `problem` says why
    the pool cannot be read. A quiet stream gets an event of the type `alive` every 6 s.
    """
    if streams.count >= MOST_STREAMS:
        raise TooManyRequestsException(f"{MOST_STREAMS} streams are open already. Close some.")
    return ServerSentEvent(streams.follow(pool))


ROUTES = [follow_changes]
