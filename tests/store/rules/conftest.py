"""The scripts' rules are tested on fakeredis, for `make quick`, and again on Redis and Valkey."""

import contextlib

import fakeredis
import pytest

from tasks_pkg.model.places.address import Address
from tasks_pkg.store import Store
from tasks_pkg.store.connection import client as client_module
from tests.support.cluster import Cluster
from tests.support.programs import program
from tests.support.store.invariants import check_store
from tests.support.store.played import PlayedPool

REAL = [
    pytest.param(name, marks=pytest.mark.real_server) for name in ("redis-server", "valkey-server")
]


@pytest.fixture(scope="session", params=["fakeredis", *REAL])
def server(request):
    """A store and a plain client, both of one server."""
    if request.param != "fakeredis":
        with contextlib.closing(Cluster(fsync="no", program=program(request.param))) as cluster:
            yield cluster.store, cluster.redis
        return
    fake = fakeredis.FakeRedis(server=fakeredis.FakeServer(), protocol=2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client_module, "open_client", lambda *_: fake)
        client = client_module.RedisClient(Address.parse("redis://fake"))
    client.require_memory = lambda _: None  # fakeredis has no INFO.
    yield Store(client), fake


@pytest.fixture
def played(server):
    """An empty pool in which the test plays the workers. Its invariants must hold at the end."""
    store, redis = server
    redis.flushall()
    yield PlayedPool(store, redis)
    check_store(redis)
