"""Finds a way to the file server, and makes requests that outlast a broken connection."""

import contextlib
import http.client
import json
import socket
import time
from collections.abc import Callable, Iterable, Iterator, Mapping

from tasks_pkg.files.served.directory import Connect, ServerDirectory, Unreachable
from tasks_pkg.files.served.listing import ROUTE
from tasks_pkg.files.time_limits import Stalled
from tasks_pkg.model.errors import JobyardError

_TIMEOUT = 15
"""A connection that carries nothing for this many seconds is replaced."""
_SECONDS_TO_STAY_AWAY = 30
_MOST_FAILURES_IN_A_ROW = 8

BROKEN = (ConnectionError, TimeoutError, http.client.HTTPException)
"""The errors of a connection that has broken. `Retries.after` takes them."""


class ServerConnection:
    """Makes requests to one pool's file server. Any thread may use it."""

    def __init__(self, pool: ServerDirectory) -> None:
        self._pool = pool
        self._reachability = pool.reachability

    @contextlib.contextmanager
    def request(
        self,
        method: str,
        target: str,
        body: Iterable[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Iterator[http.client.HTTPResponse]:
        """Yield the response to a request. Raise `OSError` if the server refuses it."""
        with self._exchange(self._find_way(), method, target, body, headers) as response:
            if response.status == 404:
                raise FileNotFoundError("the pool's file store does not have it")
            if response.status == 401:  # The server has been set up anew, and has another token.
                raise ConnectionError("the file server has refused its token")
            if response.status >= 400:
                raise OSError(_detail_of(response))
            yield response

    def open_socket(self) -> socket.socket:
        """Return a new connection to the server, for someone else's requests."""
        try:
            return self._find_way()()
        except OSError:
            self._reachability.connect = None
            raise

    def retries(self) -> "Retries":
        return Retries(self._after_failure)

    def _after_failure(self) -> None:
        self._reachability.connect = None
        self._pool.await_pool()

    def _find_way(self) -> Connect:
        """Return how to connect. The server is out of reach only if Redis is within reach."""
        known = self._reachability
        if connect := known.connect:
            return connect
        if known.problem and time.monotonic() < known.failed_at + _SECONDS_TO_STAY_AWAY:
            raise Unreachable(known.problem)
        for _ in range(2):
            problems = []
            for place, connect in self._pool.candidates().items():
                if (problem := self._try(connect)) is None:
                    known.connect, known.problem = connect, None
                    return connect
                problems.append(f"{place}: {problem}")
            self._pool.await_pool()
        known.problem = "; ".join(problems) or "it listens on no port"
        known.failed_at = time.monotonic()
        raise Unreachable(known.problem)

    def _try(self, connect: Connect) -> str | None:
        try:
            with self._exchange(connect, "GET", "") as response:
                return None if response.status == 204 else "another server answers there"
        except BROKEN as error:
            return getattr(error, "strerror", None) or str(error) or "no answer"

    @contextlib.contextmanager
    def _exchange(
        self,
        connect: Connect,
        method: str,
        target: str,
        body: Iterable[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Iterator[http.client.HTTPResponse]:
        listing = self._pool.listing()
        login = {"Authorization": f"Bearer {listing.token if listing else ''}"}
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            try:
                connection.sock = connect()
            except OSError as error:  # A missing socket file must not pass for a missing file.
                raise ConnectionError(error.errno, error.strerror or str(error)) from None
            connection.sock.settimeout(_TIMEOUT)
            connection.request(method, f"{ROUTE}/{target}", body, {**login, **(headers or {})})
            with connection.getresponse() as response:
                yield response


class Retries:
    """Lets a transfer go on after a broken connection, for as long as it gets further."""

    def __init__(self, prepare: Callable[[], None]) -> None:
        self._prepare = prepare
        self._failures = 0
        self._position = 0

    def after(self, error: Exception, position: int = 0) -> None:
        """Wait until it is worth trying again, or raise the error."""
        self._failures = 1 if position > self._position else self._failures + 1
        self._position = position
        if self._failures > _MOST_FAILURES_IN_A_ROW or isinstance(error, Stalled | JobyardError):
            raise error
        time.sleep(0.01 * 2**self._failures)
        self._prepare()


def _detail_of(response: http.client.HTTPResponse) -> str:
    with contextlib.suppress(ValueError, KeyError, TypeError):
        return str(json.loads(response.read())["detail"])
    return f"status {response.status}"
