"""Works off the tasks that backlog.lua has stored."""

import time
from collections import deque
from collections.abc import Iterable, Sequence

from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import RedisClient, decoded
from tasks_pkg.store.scripting.script import Script

_TASKS_AT_ONCE = 200


class ContinueTasks(Script, frozen=True):
    tasks: Sequence[str] | None


class Backlog:
    """The pool's unfinished tasks. Any number of processes may work on them at once."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def finish(self, tasks: Iterable[bytes]) -> None:
        """Finish the tasks that one of our scripts has left, and all that they cause."""
        left = deque(decoded(tasks))
        while left:
            page = [left.popleft() for _ in range(min(len(left), _TASKS_AT_ONCE))]
            left.extend(decoded(self._client.run(ContinueTasks(page))))

    def work_for(self, seconds: float) -> None:
        """Work on anyone's tasks, until none is left or the time is up."""
        until = time.monotonic() + seconds
        while self.size():
            self._client.run(ContinueTasks(None))
            if time.monotonic() >= until:
                return

    def size(self) -> int:
        return int(self._client.call(lambda redis: redis.zcard(keys.backlog())))
