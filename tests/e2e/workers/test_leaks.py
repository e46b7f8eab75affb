"""What Celery and kombu leave in Redis."""

import subprocess

import pytest

from tasks_pkg.celery_bridge.formats import REPLY_EXCHANGE
from tests.support.cluster import BIN
from tests.support.inside import until
from tests.support.store.invariants import allow_keys, check_other_keys


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_a_worker_that_was_asked_a_question_and_has_gone_leaves_no_key(cluster, ending):
    worker = cluster.worker("default,gpu", JOBYARD_LEASE=1)
    ping = [BIN / "celery", "-A", "workers", "inspect", "-t", "30", "ping", "-d", worker.name]
    subprocess.run(ping, env=cluster.env(), check=True)
    getattr(worker, ending)()
    worker.wait()

    def is_gone():
        cluster.store.maintenance.drop_silent_workers()
        return not cluster.redis.exists("jobyard:workers")

    until(is_gone)
    assert cluster.redis.keys() == [b"jobyard:format"]


def test_a_reply_that_nobody_collects_expires(cluster):
    cluster.worker()
    app = cluster.celery()
    mailbox = app.control.mailbox

    def ask_and_leave():
        with app.connection_for_write() as connection:
            mailbox(connection)._publish("ping", {}, reply_ticket="ticket")
        return cluster.redis.keys(f"*-*.{REPLY_EXCHANGE}")

    for replies in until(ask_and_leave):
        assert cluster.redis.ttl(replies) > 0


def test_the_invariants_refuse_a_stray_key_unless_the_test_allows_it(cluster):
    cluster.redis.sadd("_kombu.binding.default", "binding")
    with pytest.raises(AssertionError, match="left over"):
        check_other_keys(cluster.redis)
    allow_keys(cluster.redis, "_kombu.*")
