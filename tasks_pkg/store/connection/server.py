"""Opens a client of a Redis, and reads what kind of server it is."""

from typing import Any, NamedTuple

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tasks_pkg.model.errors import InvalidInput, JobyardError
from tasks_pkg.model.values.address import Address
from tasks_pkg.store.keys import FORMAT, key

OLDEST_SERVER = (6, 2)

_SENTINEL_TIMEOUT = 1


class Server(NamedTuple):
    name: str
    """With its version."""
    eviction: str
    append_only: bool
    can_write: bool
    """Whether the last write to its append-only file went through."""
    used_memory: int
    most_memory: int
    """0 for no limit."""


def open_client(address: Address, timeout: float, connect_timeout: float) -> Any:
    options: dict[str, Any] = {
        "socket_timeout": timeout,
        "socket_connect_timeout": connect_timeout,
        "retry": Retry(NoBackoff(), 0),
        "protocol": 2,
        "max_connections": 2**31,
    }
    try:
        if not (sentinels := address.sentinels):
            client: Any = redis.Redis.from_url(address.for_redis, **options)
            client.connection_pool.make_connection()
            return client
        own = {"credential_provider": sentinels.login, "socket_timeout": _SENTINEL_TIMEOUT}
        options |= redis.connection.parse_url(address.for_redis)  # type: ignore[no-untyped-call]
        watchers: Any = redis.Sentinel
        return watchers(list(sentinels.hosts), sentinel_kwargs=own).master_for(
            sentinels.master, **options
        )
    except (TypeError, ValueError, redis.RedisError) as error:
        raise InvalidInput(f"The address {address} has a wrong option: {error}") from None


def greet(client: Any, address: Address) -> Server:
    """It raises for one that cannot hold a pool, or holds one of a later release."""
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
    # A script that met a missing permission halfway would leave half a transition.
    client.pipeline(transaction=False).publish("any channel", "").exists("any key").execute()
    if (found := client.get(key("format"))) is None:
        client.set(key("format"), FORMAT, nx=True)
    elif int(found) > FORMAT:
        raise JobyardError(
            f"The pool at {address} has format {int(found)}, and this Jobyard reads "
            f"format {FORMAT}. Upgrade Jobyard here."
        )
    return Server(
        f"Valkey {info['valkey_version']}" if "valkey_version" in info else f"Redis {version}",
        info.get("maxmemory_policy", "noeviction"),
        bool(info.get("aof_enabled")),
        info.get("aof_last_write_status") != "err",
        info.get("used_memory", 0),
        info.get("maxmemory", 0),
    )


def objection_to(server: Server) -> str | None:
    """What keeps a worker from serving it."""
    if server.eviction == "noeviction":
        return None
    return (
        f"Its Redis has the policy {server.eviction}, and would drop jobs when it is full. "
        "Set maxmemory-policy to noeviction."
    )
