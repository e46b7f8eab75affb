"""Calls and subscriptions over a network that is slow, or that drops connections in silence."""

import os
import signal
import threading

import pytest

from tasks_pkg import PoolUnreachable
from tasks_pkg.model.places.address import Address
from tasks_pkg.store.connection import client as client_module
from tasks_pkg.store.connection.client import RedisClient
from tasks_pkg.store.connection.pubsub import Subscription


@pytest.fixture
def client(proxy):
    return RedisClient(Address.parse(proxy.url)).without_retries()


def echo(client, text=b"text"):
    return client.call(lambda redis: redis.echo(text))


@pytest.mark.parametrize("size", [1, 2_000_000])
def test_a_call_replaces_its_silent_connection_even_without_retries(client, proxy, size):
    echo(client.bulk)
    proxy.silence()
    assert echo(client.bulk, bytes(size)) == bytes(size)


def test_one_silent_connection_has_all_the_idle_ones_replaced(client, proxy):
    for redis in (client.redis, client.bulk.redis):
        pool = redis.connection_pool
        for connection in [pool.get_connection() for _ in range(8)]:
            pool.release(connection)
    proxy.silence()
    assert (echo(client), echo(client.bulk), client.link.losses) == (b"text", b"text", 1)


def test_a_subscription_notices_silence_and_hears_later_messages(client, proxy, cluster):
    with Subscription(client, ["news"]) as subscription:
        subscription.wait(0)
        proxy.silence()
        assert subscription.wait(3600) == []
        cluster.redis.publish("news", "back")
        assert [message.data for message in subscription.wait(30)] == [b"back"]


def test_a_stalled_server_is_waited_for_and_gets_the_request_once(client, cluster):
    echo(client)
    os.kill(cluster.server.pid, signal.SIGSTOP)
    threading.Timer(1, os.kill, (cluster.server.pid, signal.SIGCONT)).start()
    assert client.call(lambda redis: redis.incr("count")) == 1
    cluster.redis.delete("count")


def test_a_slow_link_that_hides_its_progress_still_carries_a_large_request(client, proxy):
    proxy.rate = 150_000
    assert client.bulk.call(lambda redis: redis.exists(bytes(200_000))) == 0


def test_a_bulk_call_gives_up_as_soon_as_a_quick_one_if_the_server_has_gone(proxy, monkeypatch):
    monkeypatch.setattr(client_module, "TIMEOUT", 0.5)
    monkeypatch.setattr(client_module, "_BULK_TIMEOUT", 3600)
    client = RedisClient(Address.parse(proxy.url)).bulk
    echo(client)
    proxy.silence()
    os.unlink(proxy.url.removeprefix("redis+socket://"))
    with pytest.raises(PoolUnreachable, match="no answer"):
        echo(client)


def test_a_prompt_reply_costs_one_round_trip(client, proxy):
    echo(client)
    before = proxy.round_trips
    echo(client)
    assert proxy.round_trips == before + 1
