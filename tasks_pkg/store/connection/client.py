"""The connection to Redis: retries, and its errors as ours."""

import copy
import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

import redis

from tasks_pkg.model.errors import InvalidInput, JobyardError, PoolFull, PoolUnreachable
from tasks_pkg.model.values.address import Address
from tasks_pkg.model.values.units import MB, show_size
from tasks_pkg.store import scripts
from tasks_pkg.store.connection.raw_pool import RawConnectionPool
from tasks_pkg.store.connection.server import Server, greet, open_client

_T = TypeVar("_T")

TIMEOUT = 3.5
"""Seconds to wait for Redis, so that even a process that has just started fails within five."""

_BULK_TIMEOUT = 120

_REFUSALS = ("OOM", "MISCONF", "used memory")
_DENIED = re.compile("ACL failure|user executing the script")
_PASSING = ("READONLY", "BUSY", "MASTERDOWN", "read only replica")

Arg = bytes | str | float | None
RetryPolicy = Callable[[float], bool]
"""Says, from the seconds spent so far, whether to try again."""


class RedisClient:
    """Every call may be repeated after a lost reply, so each must be safe to repeat."""

    def __init__(
        self, address: Address, *, outside_signals: bool = True, timeout: float = TIMEOUT
    ) -> None:
        self.address = address
        self._outside_signals = outside_signals
        self._retry_policy: RetryPolicy = lambda spent: spent < TIMEOUT
        self._room = _Room()
        self._bulk: list[RedisClient] = []
        self.redis = open_client(address, timeout, TIMEOUT)
        self._raw_pool = RawConnectionPool(self.redis.connection_pool, 256)
        self.for_notices = RawConnectionPool(self.redis.connection_pool, 4)

    def with_retries(self, retry_policy: RetryPolicy) -> "RedisClient":
        """The same connections, with another rule for how long to ride out an outage."""
        other = copy.copy(self)
        other._retry_policy = retry_policy
        return other

    @property
    def bulk(self) -> "RedisClient":
        """Connections for bulk, which may take its time over a slow line."""
        if not self._bulk:
            client = RedisClient(
                self.address, outside_signals=self._outside_signals, timeout=_BULK_TIMEOUT
            )
            client._bulk = self._bulk
            self._bulk.append(client)
        return self._bulk[0].with_retries(self._retry_policy)

    def call(self, action: Callable[[Any], _T]) -> _T:
        began, pause = time.monotonic(), 0.005
        while True:
            try:
                return action(self.redis)
            except redis.RedisError as error:
                failure = self._translate(error)
                if not self._retry_policy(time.monotonic() - began):
                    raise failure from None
            time.sleep(pause)
            pause = min(2 * pause, 0.2)

    def run(self, name: str, *args: Arg) -> Any:
        """Run a script. None and False reach it as '', and True as '1'."""
        script = scripts.assemble(name, self.address.db, self._outside_signals)
        words = ["" if arg is None or arg is False else "1" if arg is True else arg for arg in args]
        return self.call(lambda _: self._evaluate(script, words))

    def command(self, *words: Arg) -> Any:
        """The reply to one command, as Redis gives it."""
        return self.call(lambda _: self._send(*words))

    def now(self) -> float:
        seconds, microseconds = self.command("TIME")
        return int(seconds) + int(microseconds) / 1e6

    def read_together(self, *commands: tuple[Arg, ...]) -> list[Any]:
        """The replies at one moment, as Redis gives them."""
        words = [word for command in commands for word in (len(command), *command)]
        return list(self.run("read_together", *words))

    def each(self, commands: Sequence[tuple[Any, ...]]) -> list[Any]:
        """The replies to some commands, in one round trip."""

        def send(client: Any) -> list[Any]:
            if len(commands) == 1:
                return [client.execute_command(*commands[0])]
            pipe = client.pipeline(transaction=False)
            for command in commands:
                pipe.execute_command(*command)
            return list(pipe.execute())

        return self.call(send)

    def starting_with(self, index: str, prefix: str) -> str | None:
        """The one id of an index that starts so."""
        if not (start := prefix.strip().lower().encode(errors="replace")):
            return None
        found = self.command(
            "ZRANGEBYLEX", index, b"[" + start, b"[" + start + b"\xff", "LIMIT", 0, 4
        )
        if len(found) > 1:
            some = b", ".join(found).decode()
            raise InvalidInput(f"Several ids start with {prefix!r}, such as {some}. Type more.")
        return str(found[0].decode()) if found else None

    def check(self) -> Server:
        """Fail now, and soon, if this is not a pool that we can use."""
        answer: Future[Server] = Future()

        def ask() -> None:
            try:
                answer.set_result(
                    self.with_retries(lambda _: False).call(partial(greet, address=self.address))
                )
            except Exception as error:  # noqa: BLE001 - raised again in the caller's thread
                answer.set_exception(error)

        # A thread, because looking up a host's name has no timeout.
        threading.Thread(target=ask, daemon=True).start()
        try:
            return answer.result(TIMEOUT)
        except TimeoutError:
            raise self._translate(redis.TimeoutError("no answer")) from None

    def reserve(self, size: int) -> None:
        """Refuse a bulk write that would eat the memory that transitions and leases need."""
        if not self._room.take(size, lambda: self.call(lambda client: client.info("memory"))):
            raise PoolFull(
                f"The pool's Redis is too near its memory limit to take {show_size(size)}. "
                "Raise its maxmemory, remove jobs that keep files in it, or set JOBYARD_FILES."
            )

    def _evaluate(self, script: scripts.Script, words: list[Any]) -> Any:
        try:
            return self._send("EVALSHA", script.sha, 0, *words)
        except redis.exceptions.NoScriptError:
            return self._send("EVAL", script.text, 0, *words)

    def _send(self, *command: Arg) -> Any:
        while True:
            connection, was_used = self._raw_pool.take()
            try:
                connection.send_command(*command)
                reply = connection.read_response()
            except redis.exceptions.NoScriptError:
                self._raw_pool.keep(connection)
                raise
            except BaseException as error:
                self._raw_pool.drop(connection)
                if not (was_used and isinstance(error, redis.ConnectionError)):
                    raise
            else:
                self._raw_pool.keep(connection)
                return reply

    def _translate(self, error: redis.RedisError) -> JobyardError:
        said = str(error).rstrip(".")
        if isinstance(error, redis.exceptions.NoPermissionError) or _DENIED.search(said):
            return PoolUnreachable(
                f"The user of {self.address} lacks a permission ({said}). "
                "Its ACL needs: ~* &* +@all -@admin"
            )
        if isinstance(error, redis.AuthenticationError):
            return PoolUnreachable(
                f"The pool at {self.address} did not let us in. Check the user and the password."
            )
        if any(word in said for word in _REFUSALS):
            return PoolFull(f"The pool's Redis at {self.address} is out of memory or disk: {said}.")
        in_script = isinstance(error, redis.ResponseError) and "script" in said.lower()
        if in_script and not any(word in said for word in _PASSING):
            raise error  # A fault of ours, which no retry would mend.
        return PoolUnreachable(
            f"Cannot reach the pool at {self.address} ({said}). "
            "Check the address, and that its Redis is up."
        )


def pairs(reply: list[bytes]) -> dict[bytes, bytes]:
    """A hash's fields and values, or members and their scores, from a flat reply."""
    return dict(zip(reply[::2], reply[1::2], strict=True))


class _Room:
    """Redis's free memory, asked for at most once a second while there is plenty."""

    def __init__(self) -> None:
        self._left = 0.0
        self._known_until = 0.0

    def take(self, size: int, memory: Callable[[], dict[str, int]]) -> bool:
        if size > self._left or time.monotonic() > self._known_until:
            info = memory()
            limit = info.get("maxmemory", 0)
            spare = min(limit / 5, 256 * MB)
            self._left = limit - spare - info["used_memory"] if limit else float("inf")
            self._known_until = time.monotonic() + 1
        if size > self._left:
            return False
        self._left -= size
        return True
