import contextlib
import json
import urllib.error
import urllib.request

import psutil
import pytest

from tests.support.cluster import BIN
from tests.support.inside import echo, fail, held, until
from tests.support.programs import free_port


class Flower:
    def __init__(self, cluster):
        self.port = free_port()
        self.process = cluster.spawn([BIN / "jobyard", "flower", "--port", self.port], "flower")

    def ask(self, path, data=None, **headers):
        request = urllib.request.Request(f"http://127.0.0.1:{self.port}{path}", data, headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)

    def shows(self, expected):
        def states():
            with contextlib.suppress(OSError):
                return {id: task["state"] for id, task in self.ask("/api/tasks").items()}

        until(lambda: states() == {job.id: state for job, state in expected.items()})


def test_flower_shows_true_states_even_after_its_restart_and_can_stop_a_job(cluster, gate):
    cluster.monitor(wait=False)
    worker, pool = cluster.worker(), cluster.pool
    early = pool.submit(echo, value=5)
    flower = Flower(cluster)
    flower.shows({early: "SUCCESS"})

    failed, running, queued, stopped = (
        pool.submit(fail),
        *(pool.submit(held, gate) for _ in range(3)),
    )
    stopped.stop()
    states = {
        early: "SUCCESS",
        failed: "FAILURE",
        running: "STARTED",
        queued: "PENDING",
        stopped: "REVOKED",
    }
    flower.shows(states)
    tasks = flower.ask("/api/tasks")
    assert (tasks[early.id]["name"], tasks[early.id]["kwargs"]) == ("echo", "{'value': 5}")
    assert tasks[early.id]["args"] == f"(owner: {early.owner})"
    assert (tasks[early.id]["result"], tasks[failed.id]["exception"]) == (
        "5",
        "ValueError: bad value",
    )
    until(lambda: [w["hostname"] for w in flower.ask("/workers?json=1")["data"]] == [worker.name])
    assert tasks[early.id]["worker"] == worker.name
    listening = [
        connection.laddr.ip
        for connection in psutil.Process(flower.process.pid).net_connections()
        if connection.status == "LISTEN"
    ]
    assert listening == ["127.0.0.1"]

    flower.process.kill()
    cluster.await_rounds(2)
    flower = Flower(cluster)
    flower.shows(states)
    assert len(running.attempts) == 1

    for foreign in ({"Origin": "http://example.com"}, {"Host": "example.com"}):
        with pytest.raises(urllib.error.HTTPError, match="403"):
            flower.ask(f"/api/task/revoke/{queued.id}", b"", **foreign)
    flower.ask(f"/api/task/revoke/{running.id}?terminate=true", b"")
    flower.shows(states | {running: "REVOKED", queued: "STARTED"})
    worker.kill()
    cluster.expire_lease(queued, worker)
    flower.shows(states | {running: "REVOKED", queued: "PENDING"})
