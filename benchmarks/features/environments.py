"""What it costs to capture an environment, to build it, and to run a job on it."""

import contextlib
import json
import os
import statistics
import sys
from types import SimpleNamespace
from unittest import mock

from benchmarks.stage import stage, timed
from tasks_pkg.project.fingerprint import is_settled
from tests.support.environments.index import Index
from tests.support.environments.lab import Lab, run_uv
from tests.support.inside import until

BUILD = "environments: a first build, s"
ROUND_TRIP = "environments: round trip, ms"
CAPTURE = "environments: what 200 packages add to a submission, ms"

SUBMITTER = """
import json, statistics, sys, time
from tasks_pkg import Pool
import calls

def median_ms(pools, call, times):
    samples = {name: [] for name in pools}
    for _ in range(times):
        for name, pool in pools.items():
            began = time.perf_counter()
            call(pool)
            samples[name].append(1000 * (time.perf_counter() - began))
    return {name: statistics.median(values) for name, values in samples.items()}

what, times, options = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
pools = {name: Pool().options(**given) for name, given in options.items()}
if what == "submit":
    print(json.dumps(median_ms(pools, lambda pool: pool.submit(calls.same, 1), times)))
else:
    print(json.dumps(median_ms(pools, lambda pool: pool.submit(calls.same, 1).result(), times)))
"""
UNSERVED = {"any": {"queue": "unserved", "environment": "mine"}}
SUBMISSIONS = "in a new process", "in the same process"
BUILT = {"named": {"environment": "mine"}, "by the worker's setting": {}}
WITHOUT = "the node's"
WAYS = {WITHOUT: {"queue": "plain"}, **BUILT}


def measure(figures):
    with stage() as cluster, contextlib.closing(Index(cluster.folder / "index")) as index:
        variables = {name: value for name, value in os.environ.items() if "PIP_" not in name}
        variables |= {"UV_DEFAULT_INDEX": index.url, "UV_CACHE_DIR": str(cluster.folder / "uv")}
        with mock.patch.dict(os.environ, variables | {"JOBYARD_URL": cluster.url}, clear=True):
            (cluster.project / "submitter.py").write_text(SUBMITTER)
            lab = Lab(cluster, index, cluster.folder, SimpleNamespace(root=cluster.project))
            requirements = publish(index, figures.size(200), cluster.folder / "requirements.txt")
            capturing(figures, lab, requirements)
            building(figures, lab, requirements)
            round_trips(figures, lab)


def publish(index, count, requirements):
    """Each package has 100 modules of 5 kB."""
    for number in range(count):
        files = {f"p{number}/m{module}.py": f"#{os.urandom(2500).hex()}" for module in range(100)}
        index.publish(f"p{number}", "1.0", files=files)
    requirements.write_text("".join(f"p{number}==1.0\n" for number in range(count)))
    return requirements


def medians(lab, what, times, options):
    return json.loads(lab.python("submitter.py", what, times, json.dumps(options)).stdout)


def capturing(figures, lab, requirements):
    def costs():
        until(lambda: is_settled(lab.submitter.packages.stat()))
        medians(lab, "submit", 1, UNSERVED)
        firsts = [medians(lab, "submit", 1, UNSERVED)["any"] for _ in range(figures.size(15))]
        return statistics.median(firsts), medians(lab, "submit", figures.size(200), UNSERVED)["any"]

    without = costs()
    lab.submitter.install("-r", requirements)
    for who, before, after in zip(SUBMISSIONS, without, costs(), strict=True):
        figures.add(CAPTURE, who, after - before)


def building(figures, lab, requirements):
    """Both start with an empty cache and an idle disk. The job's time is all of its attempt."""

    def alone(folder):
        run_uv("venv", "--python", sys.executable, folder)
        os.sync()
        sync = "pip", "sync", "--python", folder, "--cache-dir", f"{folder}-cache", requirements
        figures.add(BUILD, "uv pip sync", timed(run_uv, *sync)[0])

    def in_a_job(_):
        worker = lab.node()
        os.sync()
        job = lab.run("--environment", "mine", "--", "true")
        job.result()
        figures.add(BUILD, "Jobyard", job.elapsed)
        worker.terminate()
        worker.wait()

    for turn in figures.turns():
        for place, build in enumerate([alone, in_a_job, in_a_job, alone]):
            build(lab.cluster.folder / f"alone-{turn}-{place}")


def round_trips(figures, lab):
    lab.cluster.worker(queues="plain")
    lab.node(JOBYARD_ENVIRONMENT="mine")
    medians(lab, "run", 3, WAYS)
    for _ in figures.turns():
        for who, milliseconds in medians(lab, "run", figures.size(200), WAYS).items():
            figures.add(ROUND_TRIP, who, milliseconds)
