"""Opens redis-py's client, and finds out whether its server can hold a pool."""

import socket
from typing import Any, NamedTuple

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tasks_pkg.model.errors import InvalidInput, JobyardError
from tasks_pkg.model.places.address import Address
from tasks_pkg.network.link import Link
from tasks_pkg.network.tunnel import Tunnel
from tasks_pkg.store import keys, schema
from tasks_pkg.store.connection.errors import newer_format

OLDEST_SERVER = (6, 2)
_SENTINEL_TIMEOUT = 1


class Server(NamedTuple):
    """What a Redis or Valkey server says of itself."""

    name: str
    """The name includes the version."""
    eviction: str
    append_only: bool
    can_write: bool
    """Whether the last write to its append-only file went through."""
    used_memory: int
    max_memory: int
    """It is 0 if there is no limit."""
    pool_format: int

    @property
    def eviction_problem(self) -> str | None:
        """Why workers refuse this server, if they do."""
        if self.eviction == "noeviction":
            return None
        # A volatile policy evicts only keys that expire, and `keys.applied` is the only such key.
        if self.eviction.startswith("volatile"):
            harm = "forget which requests it has carried out, and so could repeat one,"
        else:
            harm = "drop jobs"
        return (
            f"Its Redis has the policy {self.eviction}, and would {harm} when it is full. "
            "Set maxmemory-policy to noeviction."
        )


class _Sentinels(redis.Sentinel):
    """Keeps no connection to a sentinel, since it would be idle until the network forgot it."""

    def discover_master(self, service_name: str) -> Any:
        try:
            return super().discover_master(service_name)
        finally:
            for sentinel in self.sentinels:
                sentinel.connection_pool.disconnect(inuse_connections=False)


def open_client(
    address: Address,
    timeout: float,
    connect_timeout: float,
    link: Link,
    tunnel: Tunnel | None = None,
) -> Any:
    """Make a client that never retries by itself. It connects at its first use."""
    options: dict[str, Any] = {
        "socket_timeout": timeout,
        "socket_connect_timeout": connect_timeout,
        "retry": Retry(NoBackoff(), 0),
        "protocol": 2,
        "max_connections": 2**31,
    }
    try:
        if sentinels := address.sentinels:
            login = {"credential_provider": sentinels.login, "socket_timeout": _SENTINEL_TIMEOUT}
            options |= redis.connection.parse_url(address.for_redis)  # type: ignore[no-untyped-call]
            finder = _Sentinels(sentinels.hosts, sentinel_kwargs=login)
            client: Any = finder.master_for(sentinels.master, **options)
        else:
            client = redis.Redis.from_url(address.for_redis, **options)
            client.connection_pool.make_connection()  # This checks the address's options.
    except (TypeError, ValueError, redis.RedisError) as error:
        raise InvalidInput(f"The address {address} has a wrong option: {error}") from None
    pool = client.connection_pool
    pool.connection_class = link.watched(_through(tunnel) if tunnel else pool.connection_class)
    return client


def _through(tunnel: Tunnel) -> Any:
    """Return a class of redis-py's connections whose sockets come from a tunnel."""

    class TunnelledConnection(redis.Connection):
        def _connect(self) -> socket.socket:
            connection = tunnel.connect_to_redis()
            connection.settimeout(self.socket_timeout)
            return connection

        def _host_error(self) -> str:
            return "the tunnel"

        def _error_message(self, exception: Exception) -> str:
            return str(exception)

    return TunnelledConnection


def inspect_server(client: Any, address: Address) -> Server:
    """Describe a server. Raise if it cannot hold a pool, or holds one of a later format."""
    info = client.info()
    version, mode = str(info["redis_version"]), info.get("server_mode", info.get("redis_mode"))
    if mode == "cluster":
        raise JobyardError(
            f"{address} is a node of a Redis Cluster, which Jobyard cannot use: a job's keys must "
            "change together. Use one Redis, with Sentinel if it should fail over."
        )
    if mode == "sentinel":
        raise InvalidInput(f"{address} is a Sentinel. Write sentinel://host:port/master.")
    if tuple(map(int, version.split(".")[:2])) < OLDEST_SERVER:
        raise JobyardError(f"{address} runs Redis {version}. Use 6.2 or newer, or Valkey.")
    # Permissions are tried now, because a script that lacked one would leave half a transition.
    client.pipeline(transaction=False).publish("any channel", "").exists("any key").execute()
    if (found := client.get(keys.format())) is None:
        client.set(keys.format(), schema.FORMAT, nx=True)
    elif int(found) > schema.FORMAT:
        raise newer_format(address, int(found))
    return Server(
        f"Valkey {info['valkey_version']}" if "valkey_version" in info else f"Redis {version}",
        info.get("maxmemory_policy", "noeviction"),
        bool(info.get("aof_enabled")),
        info.get("aof_last_write_status") != "err",
        info.get("used_memory", 0),
        info.get("maxmemory", 0),
        int(found or schema.FORMAT),
    )
