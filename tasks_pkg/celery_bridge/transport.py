"""Adapts kombu's Redis transport to a network that drops connections in silence."""

from typing import Any

from kombu.transport import TRANSPORT_ALIASES, redis

from tasks_pkg.network.link import Link

_StockChannel: Any = redis.Channel
"""kombu has no type annotations."""

_PATIENCE = 1
"""A channel that closes waits for the reply to its BRPOP, which blocks for a second."""
_UNREACHABLE_AFTER = 5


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
