"""Many jobs, files or hits take few round trips, and little of Redis's memory."""

import os
from pathlib import Path

from tasks_pkg import Pool
from tests.support.cluster import jobyard


def test_many_files_are_uploaded_and_restored_in_few_round_trips(cluster, proxy, gate):
    def work():
        if not os.path.exists("0"):
            for number in range(600):
                Path(str(number)).write_text(str(number))
            gate.wait()
        return sum(int(Path(str(number)).read_text()) for number in range(600))

    cluster.worker(JOBYARD_URL=proxy.url)
    job = cluster.pool.submit(work)
    gate.reached()
    before = proxy.round_trips
    job.stop().wait(30)
    assert job.resume().result(30) == sum(range(600))
    assert proxy.round_trips - before < 400  # Heartbeats count too.


def test_a_command_stops_and_deletes_many_jobs_in_few_round_trips(cluster, proxy):
    batch = cluster.pool.sweep("true", number=range(2000))
    env = {"JOBYARD_URL": proxy.url}
    assert jobyard("stop", batch.id, env=env).stdout.count(" stopped\n") == 2000
    assert jobyard("rm", batch.id, "--yes", env=env).stdout.count(" deleted\n") == 2000
    assert proxy.round_trips < 150


def test_a_hit_on_a_large_result_costs_little_memory_and_celery_still_gets_a_result(cluster):
    cluster.worker()
    pool = Pool(cluster.url).options(cache=True)
    command = """python -c 'print("{\\"text\\": \\"" + "x" * 1000000 + "\\"}")'"""
    source = pool.run(command)
    source.result(30)
    before = cluster.redis.info("memory")["used_memory"]

    hits = [pool.run(command) for _ in range(40)]

    assert all(hit.cached for hit in hits)
    assert cluster.redis.info("memory")["used_memory"] - before < 2_000_000
    assert len(hits[0].result()["text"]) == 1_000_000
    assert source.id in cluster.celery().AsyncResult(hits[0].id).result
