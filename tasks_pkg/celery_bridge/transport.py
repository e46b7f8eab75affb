"""Adapts kombu's Redis transport, so that it survives silent connections and leaves no keys.

kombu stores a binding for every queue, and never removes some. It needs them only to route the
replies to control commands: scripts put tickets straight on their lists, and a broadcast is a
PUBLISH. So no other binding is stored, and even a worker that is killed leaves none.
"""

from functools import cached_property
from typing import Any

from kombu.transport import TRANSPORT_ALIASES, redis

from tasks_pkg.celery_bridge.formats import REPLY_EXCHANGE
from tasks_pkg.network.link import Link

_StockChannel: Any = redis.Channel
"""kombu has no type annotations."""

_PATIENCE = 1
"""A channel that closes waits for the reply to its BRPOP, which blocks for a second."""
_UNREACHABLE_AFTER = 5
_REPLY_MILLISECONDS = 60_000
_FORGET_EMPTY_TABLE = """
if redis.call('EXISTS', KEYS[1]) == 0 then redis.call('ZREM', KEYS[2], ARGV[1]) end
"""


def adapt_transports() -> None:
    """Make kombu use the classes below in this process. No setting does that for a socket file."""
    TRANSPORT_ALIASES.update(
        redis=f"{__name__}:{Transport.__name__}",
        rediss=f"{__name__}:{Transport.__name__}",
        sentinel=f"{__name__}:{SentinelTransport.__name__}",
    )


class _Channel(_StockChannel):  # type: ignore[misc]
    def _connparams(self, asynchronous: bool = False) -> Any:
        params = super()._connparams(asynchronous)
        return params | {"connection_class": _watched(params["connection_class"])}

    @cached_property
    def _usable_lists(self) -> set[str]:
        return set()

    def _q_for_pri(self, queue: str, pri: int) -> str:
        """Return the name of a queue's list, or of an empty one while a foreign key has that name.

        One such key would fail the BRPOP of all the worker's queues. A key that appears later does
        so once, and the new channel then checks again.
        """
        name: str = super()._q_for_pri(queue, pri)
        if name not in self._usable_lists and not queue.endswith(REPLY_EXCHANGE):
            with self.conn_or_acquire() as client:
                if client.type(name) not in (b"list", b"none"):
                    return f"{name}{self.sep}blocked"
            self._usable_lists.add(name)
        return name

    def _queue_bind(self, exchange: str, routing_key: str, pattern: str, queue: str) -> None:
        if exchange == REPLY_EXCHANGE:
            super()._queue_bind(exchange, routing_key, pattern, queue)
        elif self.typeof(exchange).type == "fanout":
            self._fanout_queues[queue] = (exchange, routing_key.replace("#", "*"))

    def get_table(self, exchange: str) -> list[tuple[str, ...]]:
        """Return the stored bindings, and those that this connection has made and not stored."""
        stored: list[tuple[str, ...]] = super().get_table(exchange)
        if exchange == REPLY_EXCHANGE:
            return stored
        return [*stored, *self.state.exchanges.get(exchange, {}).get("table", ())]

    def _refresh_bindings(self, queues: list[str]) -> None:
        super()._refresh_bindings([queue for queue in queues if queue.endswith(REPLY_EXCHANGE)])

    def _put(self, queue: str, message: Any, **options: Any) -> None:
        """Let a reply expire, in case whoever asked has died."""
        if not queue.endswith(REPLY_EXCHANGE):
            super()._put(queue, message, **options)
            return
        self._expires[queue] = _REPLY_MILLISECONDS
        try:
            super()._put(queue, message, **options)
        finally:
            del self._expires[queue]

    def _delete(self, queue: str, exchange: str, *args: Any, **options: Any) -> None:
        """Delete a queue. If it had the last binding for replies, delete their deadline too."""
        super()._delete(queue, exchange, *args, **options)
        if exchange == REPLY_EXCHANGE:
            keys = (self.keyprefix_queue % exchange, self.keyprefix_binding_deadlines)
            with self.conn_or_acquire() as client:
                client.eval(_FORGET_EMPTY_TABLE, len(keys), *keys, exchange)


class _SentinelChannel(_Channel, redis.SentinelChannel):
    pass


class Transport(redis.Transport):
    Channel = _Channel


class SentinelTransport(redis.SentinelTransport):
    Channel = _SentinelChannel


def _watched(connection_class: Any) -> Any:
    """Keep a silent connection from holding up Celery's loop until its timeout."""
    watched = Link(_PATIENCE, _UNREACHABLE_AFTER).watched(connection_class)

    class RedisConnection(watched):  # type: ignore[misc,valid-type]
        def check_health(self) -> None:
            """Send no PING ahead of a command, which would cost most jobs a round trip."""

    return RedisConnection
