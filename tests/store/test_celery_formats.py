"""Holds what the Lua scripts write against what Celery and kombu write themselves."""

import base64
import json
from datetime import UTC, datetime

import pytest

from tasks_pkg.celery_bridge.formats import TICKET_TASK
from tests.support.inside import echo
from tests.support.store.invariants import allow_keys


@pytest.fixture(autouse=True)
def _plain_celery_leaves_keys(cluster):
    allow_keys(cluster.redis, "_kombu.binding*", "q", "unacked*")


@pytest.mark.parametrize(("priority", "step"), [("high", 0), ("normal", 3), ("low", 6)])
def test_a_ticket_is_what_celery_would_send_and_lands_on_the_same_list(cluster, priority, step):
    job = cluster.pool.options(queue="q", priority=priority).submit(echo, 1)
    [name] = cluster.redis.keys("q*")
    cluster.celery().send_task(
        TICKET_TASK, [job.id], task_id=job.id, queue="q", priority=step, ignore_result=True,
        shadow="echo", argsrepr="()", kwargsrepr="{'value': 1}",
    )  # fmt: skip
    ours, theirs = (json.loads(message) for message in cluster.redis.rpop(name, 2))

    assert json.loads(ours.pop("body"))[:2] == json.loads(base64.b64decode(theirs["body"]))[:2]
    del ours["headers"]["place"], ours["properties"]["delivery_tag"]
    for part in ("headers", "properties"):
        assert ours.pop(part).items() <= theirs[part].items()
    assert ours.items() <= theirs.items()


def test_kombu_puts_a_returned_message_at_the_back_which_is_why_scripts_send_tickets(cluster):
    with (
        cluster.celery().connection_for_write() as connection,
        connection.SimpleQueue("q") as queue,
    ):
        queue.put("first")
        queue.put("second")
        queue.get_nowait().requeue()
        assert queue.get_nowait().payload == "second"


def test_a_backend_entry_has_celerys_fields_and_the_right_date(cluster):
    job = cluster.pool.submit(echo).stop()
    backend = cluster.celery().backend
    backend.mark_as_revoked("theirs", "A user asked for it.")
    ours, theirs = (
        json.loads(backend.get(backend.get_key_for_task(id))) for id in (job.id, "theirs")
    )
    cluster.redis.delete("celery-task-meta-theirs")

    assert abs(datetime.fromisoformat(ours["date_done"]) - datetime.now(UTC)).total_seconds() < 60
    unequal = dict.fromkeys(["task_id", "date_done"])
    assert ours | unequal == theirs | unequal
