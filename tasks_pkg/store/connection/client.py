"""The connection to Redis. It runs commands and scripts, and retries them through an outage."""

import contextlib
import copy
import math
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, TypeVar

from more_itertools import chunked
from redis import exceptions

from tasks_pkg.files.parallel import in_background
from tasks_pkg.model.errors import InvalidInput, PoolFull, PoolUnreachable
from tasks_pkg.model.places.address import Address
from tasks_pkg.model.values.units import MB, show_size
from tasks_pkg.network.link import Link
from tasks_pkg.network.ssh import Ssh
from tasks_pkg.network.tunnel import tunnel_to
from tasks_pkg.store.connection.errors import is_lost_connection, is_out_of_memory, translate
from tasks_pkg.store.connection.server import Server, inspect_server, open_client
from tasks_pkg.store.scripting.bundle import Bundle, bundle_of
from tasks_pkg.store.scripting.script import Script, encode_call

_T = TypeVar("_T")

TIMEOUT = 3.5
"""Seconds to wait for Redis, so that even a process that has just started fails within five."""
_BULK_TIMEOUT = 120
_PATIENCE = 0.25
"""A connection is found lost after twice this, which lets a lease of two seconds survive it."""
_MAX_LOST_CONNECTIONS = 4
"""How many lost connections one call replaces before that counts as an outage."""

PAGE = 1000
"""How many small items one command or script may handle, so that none blocks Redis for long."""
SCAN_PAGE = 5 * PAGE
"""A scan does less with each item, so it can take more."""

Command = tuple[bytes | str | float, ...]
RetryPolicy = Callable[[float], bool]
"""Says, from the seconds spent on a call so far, whether to try it again."""


class ReadTogether(Script, frozen=True):
    commands: Sequence[Command]


class RedisClient:
    """A pool's Redis. A call is repeated if its reply is lost, so each must be safe to repeat."""

    def __init__(self, address: Address, *, outside_signals: bool = True, ssh: str = "ssh") -> None:
        self.address = address
        self.tunnel = tunnel_to(Ssh(address.ssh, ssh), address.ssh_home) if address.ssh else None
        self.link = Link(_PATIENCE, unreachable_after=TIMEOUT)
        self.redis = self._quick_redis = open_client(
            address, TIMEOUT, TIMEOUT, self.link, self.tunnel
        )
        self._bulk_redis = open_client(address, _BULK_TIMEOUT, TIMEOUT, self.link, self.tunnel)
        self._outside_signals = outside_signals
        self._retry_policy: RetryPolicy = lambda spent: spent < TIMEOUT
        self._free_memory = _FreeMemory()
        self._waits_for_memory = True
        self._around_call: Callable[[], AbstractContextManager[object]] = nullcontext

    def with_retries(self, retry_policy: RetryPolicy) -> "RedisClient":
        other = copy.copy(self)
        other._retry_policy = retry_policy
        return other

    def without_retries(self) -> "RedisClient":
        return self.with_retries(lambda _: False)

    def may_retry(self, seconds_spent: float) -> bool:
        return self._retry_policy(seconds_spent)

    def for_attempt(
        self, around_call: Callable[[], AbstractContextManager[object]]
    ) -> "RedisClient":
        """Return a client that makes each call in a context, and never waits for free memory.

        An attempt must be able to end while Redis is full, since nothing may ever free any.
        """
        other = copy.copy(self)
        other._around_call, other._waits_for_memory = around_call, False
        return other

    @property
    def bulk(self) -> "RedisClient":
        """This client with a long timeout, for large transfers over a slow network."""
        other = copy.copy(self)
        other.redis = self._bulk_redis
        return other

    def call(self, action: Callable[[Any], _T], script: Bundle | None = None) -> _T:
        """Call `action` with redis-py's client, and again for as long as the retry policy says.

        A connection that was dropped in silence is no outage, and is replaced under any policy.
        A command that blocks for half a second or more would be taken for such a connection.
        """
        began, pause, lost = time.monotonic(), 0.005, 0
        while True:
            try:
                with self._around_call():
                    return action(self.redis)
            except exceptions.RedisError as error:
                if is_lost_connection(error) or isinstance(error, exceptions.TimeoutError):
                    self._close_idle_connections()
                if is_lost_connection(error) and (lost := lost + 1) <= _MAX_LOST_CONNECTIONS:
                    continue
                failure = translate(error, self.address, script)
                may_pass = isinstance(failure, PoolUnreachable | PoolFull)
                if is_out_of_memory(error):
                    may_pass = self._waits_for_memory
                if not (may_pass and self._retry_policy(time.monotonic() - began)):
                    raise failure from None
            time.sleep(pause)
            pause = min(2 * pause, 0.2)

    def run(self, script: Script) -> Any:
        """Run a Lua script, and return its reply."""
        bundle = bundle_of(type(script))

        def evaluate(redis: Any) -> Any:
            argv = encode_call(script, db=self.address.db, outside_signals=self._outside_signals)
            try:
                return redis.evalsha(bundle.sha, 0, *argv)
            except exceptions.NoScriptError:
                # Unlike SCRIPT LOAD, EVAL is allowed wherever EVALSHA is.
                return redis.eval(bundle.text, 0, *argv)

        return self.call(evaluate, bundle)

    def read_together(self, *commands: Command) -> list[Any]:
        """Return the replies to some reading commands at one moment, as Redis gives them."""
        return list(self.run(ReadTogether(commands)))

    def pipeline(self, commands: Sequence[Command]) -> list[Any]:
        """Send some commands, a page to each round trip, and return their replies."""

        def send(page: list[Command], redis: Any) -> list[Any]:
            pipeline = redis.pipeline(transaction=False)
            for command in page:
                pipeline.execute_command(*command)
            return list(pipeline.execute())

        pages = chunked(commands, PAGE)
        return [reply for page in pages for reply in self.call(partial(send, page))]

    @contextlib.contextmanager
    def logged_in(self) -> Iterator[socket.socket]:
        """Lend the socket of a new connection, which has logged in and selected the database."""
        connection = self.redis.connection_pool.make_connection()
        try:
            self.without_retries().call(lambda _: connection.connect())
            yield connection._sock.unwatched()
        finally:
            connection.disconnect()

    def now(self) -> float:
        """Return the time by Redis's clock, which every time in a job's record comes from."""
        seconds, microseconds = self.call(lambda redis: redis.time())
        return float(seconds + microseconds / 1e6)

    # Each scan below is one call, which starts again after an outage: a cursor means nothing to a
    # server that has restarted. A scan finds every item that is there the whole time.

    def scores(self, index: str) -> dict[str, float]:
        """Return a sorted set's members, in its order, with their scores."""
        found = self.call(lambda redis: dict(redis.zscan_iter(index, count=SCAN_PAGE)))
        in_order = sorted(found, key=lambda member: (found[member], member))
        return {member.decode(): found[member] for member in in_order}

    def sorted_members(self, index: str) -> list[str]:
        return list(self.scores(index))

    def set_members(self, key: str) -> list[str]:
        return sorted(decoded(self.call(lambda redis: set(redis.sscan_iter(key, count=SCAN_PAGE)))))

    def fields(self, key: str) -> dict[bytes, bytes]:
        """Return all of a hash whose values are small."""
        return self.call(lambda redis: dict(redis.hscan_iter(key, count=SCAN_PAGE)))

    def complete_id(self, index: str, prefix: str) -> str | None:
        """Return the one id in an index that starts with `prefix`, or None if none does."""
        if not (start := prefix.strip().lower().encode(errors="replace")):
            return None
        low, high = b"[" + start, b"[" + start + b"\xff"
        found = decoded(self.call(lambda redis: redis.zrangebylex(index, low, high, 0, 4)))
        if len(found) > 1:
            examples = ", ".join(found)
            raise InvalidInput(f"Several ids start with {prefix!r}, such as {examples}. Type more.")
        return found[0] if found else None

    def check(self) -> Server:
        """Describe the server, or raise within `TIMEOUT` if it holds no pool that we can use."""
        if self.tunnel:
            self.tunnel.open()  # A login has limits of its own, and may wait for the user.
        inspect = partial(inspect_server, address=self.address)
        # This needs a thread, because looking up a host's name has no timeout.
        answer = in_background(lambda: self.without_retries().call(inspect))
        try:
            return answer.result(TIMEOUT)
        except TimeoutError:
            raise translate(exceptions.TimeoutError(), self.address, None) from None

    def require_memory(self, size: int) -> None:
        """Refuse a large write that would use up the memory that transitions and leases need."""
        if not self._free_memory.take(size, lambda: self.call(lambda redis: redis.info("memory"))):
            raise PoolFull(
                f"The pool's Redis is too near its memory limit to take {show_size(size)}. "
                "Raise its maxmemory, remove jobs that keep files in it, or set JOBYARD_FILES."
            )

    def _close_idle_connections(self) -> None:
        """Spare later calls the wait. What has dropped one connection has probably dropped all."""
        for redis in (self._quick_redis, self._bulk_redis):
            redis.connection_pool.disconnect(inuse_connections=False)


def decoded(reply: Any) -> list[str]:
    return [item.decode() for item in reply]


def pairs(reply: list[bytes]) -> dict[bytes, bytes]:
    """Return a hash's fields and values, or members and their scores, from a flat reply."""
    return dict(zip(reply[::2], reply[1::2], strict=True))


class _FreeMemory:
    """An estimate of Redis's free memory. While there is plenty, it is read once a second."""

    def __init__(self) -> None:
        self._left = 0.0
        self._valid_until = 0.0

    def take(self, size: int, read_info: Callable[[], dict[str, int]]) -> bool:
        if size > self._left or time.monotonic() > self._valid_until:
            info = read_info()
            limit = info.get("maxmemory", 0)
            margin = min(limit / 5, 256 * MB)
            self._left = limit - margin - info["used_memory"] if limit else math.inf
            self._valid_until = time.monotonic() + 1
        if size > self._left:
            return False
        self._left -= size
        return True
