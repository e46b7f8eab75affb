"""Each system with two slots and its defaults, behind the same few methods."""

import contextlib
import os
import sys
from unittest import mock

from benchmarks.stage import SLOTS
from tests.support.cluster import BIN
from tests.support.inside import until


class Jobyard:
    def __init__(self, cluster, stack):
        self.pool = cluster.pool
        cluster.monitor()
        cluster.worker(slots=SLOTS)

    def one(self, function, x):
        return self.pool.submit(function, x).result()

    def many(self, function, values):
        return self.pool.sweep(function, x=values).results()

    def submit_only(self, function, values):
        return self.pool.options(queue="unserved").sweep(function, x=values)


class RQ:
    def __init__(self, cluster, stack):
        import rq

        self.queue = rq.Queue(connection=cluster.redis)
        for number in range(SLOTS):
            command = [BIN / "rq", "worker", "--url", f"unix://{cluster.socket}"]
            stack.callback(_end, cluster.spawn(command, f"rq{number}", cluster.project))
        until(lambda: rq.Worker.count(cluster.redis) == SLOTS)

    def one(self, function, x):
        return self.queue.enqueue(function, x).latest_result(timeout=60).return_value

    def many(self, function, values):
        jobs = self.queue.enqueue_many([self.queue.prepare_data(function, (x,)) for x in values])
        return [job.latest_result(timeout=60).return_value for job in jobs]


class Celery:
    APP = """
import calls, celery
app = celery.Celery("plain", broker={url!r}, backend={url!r})
same = app.task(calls.same)
unserved = app.task(calls.same, name="unserved", queue="unserved")
"""

    def __init__(self, cluster, stack):
        source = self.APP.format(url=cluster.url)
        (cluster.project / "plain.py").write_text(source)
        exec(source, scope := {"__name__": "plain"})
        self.tasks = scope
        stack.callback(self.tasks.clear)
        command = [BIN / "celery", "-A", "plain", "worker", "-c", SLOTS]
        stack.callback(_end, cluster.spawn(command, "celery", cluster.project))

    def one(self, function, x):
        return self.tasks[function.__name__].delay(x).get(60)

    def many(self, function, values):
        return [
            result.get(60) for result in [self.tasks[function.__name__].delay(x) for x in values]
        ]

    def submit_only(self, function, values):
        return [self.tasks["unserved"].delay(x) for x in values]


class Ray:
    def __init__(self, cluster, stack):
        own = {"HOME": os.environ["JOBYARD_HOME"], "RAY_USAGE_STATS_ENABLED": "0"}
        stack.enter_context(mock.patch.dict(os.environ, own))
        import ray

        with contextlib.redirect_stdout(sys.stderr):
            ray.init(num_cpus=SLOTS, include_dashboard=False, _temp_dir=str(cluster.folder))
        stack.callback(ray.shutdown)
        self.get, self.task = ray.get, ray.remote(cluster.calls.same)

    def one(self, function, x):
        return self.get(self.task.remote(x))

    def many(self, function, values):
        return self.get([self.task.remote(x) for x in values])


def _end(process):
    process.terminate()
    process.wait()
