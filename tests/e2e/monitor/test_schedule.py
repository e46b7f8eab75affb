"""The monitor's checks are entries of beat's schedule."""

import json
import subprocess
import sys

from scheduler.checks import CHECKS
from tasks_pkg.store import keys


def run_python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)


def test_each_check_is_a_named_entry_that_is_due_in_every_period(cluster):
    code = """
import json, scheduler
entries = scheduler.app.conf.beat_schedule
print(json.dumps({name: entry["schedule"].seconds for name, entry in entries.items()}))
"""
    periods = json.loads(run_python(code, env=cluster.env(JOBYARD_MONITOR_PERIOD=7)).stdout)
    assert periods == dict.fromkeys(["begin_round", *CHECKS], 7)


def test_the_checks_run_with_no_worker_and_publish_no_task(cluster):
    cluster.monitor()
    cluster.await_rounds(3)
    assert cluster.redis.hexists(keys.round(), "listeners")
    assert cluster.redis.keys("default*") == cluster.redis.keys("celery*") == []


def test_importing_the_monitor_reads_no_settings(cluster):
    done = run_python("import scheduler.celery_app", env=cluster.env(JOBYARD_LEASE="nonsense"))
    assert done.returncode == 0, done.stderr


def test_the_monitor_exits_once_a_later_version_has_upgraded_the_pool(cluster):
    monitor = cluster.monitor()
    cluster.redis.set(keys.format(), 99)
    assert monitor.wait(30) == 1
    assert "has format 99" in monitor.log.read_text()
