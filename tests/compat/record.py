"""Has the release write everything in `recorded/`: `python -m tests.compat.record`.

Run it only to make the recordings cover more. If a test fails against them, fix the code.
"""

import contextlib
import getpass
import json
import os
import shutil
import socket
import sys
from pathlib import Path

from tests.compat import readings, recordings
from tests.compat.release import install_release
from tests.support.cluster import REPOSITORY, Cluster

# The pool stores its paths and its host's name, so these say nothing about the real machine.
FOLDER = Path("/tmp/jobyard-compat")
HOST = "lab-node"

CACHED_KINDS = [
    "function",
    "script-function",
    "versioned",
    "values",
    "command",
    "shell",
    "sweep",
    "pipeline",
    "map",
]
SHOWN_JOBS = "completed failed function command clone stopping held-dependency held-resources"


def fill_pool(release, cluster):
    """Fill the pool, and return the results of each kind of cached work."""
    project = recordings.copy_project(FOLDER / "project")
    (project / ".env").write_text("NOT=shipped\n")
    node = {"JOBYARD_CPUS": 4, "JOBYARD_MEMORY": "8GB", "JOBYARD_GPUS": "none"}
    cluster.redis.flushall()  # Today's client has connected, and may have written something.
    worker = release.worker(cluster, slots=4, wait=False, JOBYARD_HOME=FOLDER / "home", **node)

    def run(*args):
        return release.run(*args, cluster=cluster, cwd=project).stdout

    results = {kind: json.loads(run("cached.py", kind, kind)) for kind in CACHED_KINDS}
    run("cached.py", "function", "hit")
    run("fill.py", worker.pid)
    cluster.check()
    return results


def record_pool(release, cluster):
    cached = fill_pool(release, cluster)
    dump = recordings.dump_pool(cluster.redis)
    text = json.dumps(dump)
    for private in (REPOSITORY, Path.home(), sys.base_prefix, cluster.folder):
        assert str(private) not in text, f"The pool holds the path {private}."
    assert f"/{getpass.getuser()}/" not in text, "The pool holds the user's name."

    api = readings.read_with_api(release, cluster)
    ids = {job["name"]: job_id for job_id, job in api["jobs"].items()}
    commands = {
        "ls": ["ls", "--all"],
        "batches": ["batches"],
        "table": ["table", "grid"],
        "cache ls": ["cache", "ls"],
        "cache stats": ["cache", "stats"],
        "shards": ["shards"],
        "shards ID": ["shards", api["shards"][-1]["id"]],
    }
    commands |= {f"show {name}": ["show", ids[name]] for name in SHOWN_JOBS.split()}
    printed = {
        title: {"words": words, "json": readings.read_with_command(release, cluster, words)}
        for title, words in commands.items()
    }
    recordings.save("pool.json.gz", dump)
    recordings.save("readings.json.gz", {"api": api, "commands": printed, "cached": cached})


def record_surface(release, cluster):
    folder = FOLDER / "surface"
    folder.mkdir()
    cluster.redis.flushall()
    recordings.save("surface.json", readings.read_surface(release, cluster, folder))


def main():
    if sys.version_info[:2] != recordings.PYTHON:
        sys.exit(
            "Record with Python {}.{}, or change recordings.PYTHON.".format(*recordings.PYTHON)
        )
    if sys.argv[1:] != ["--in-namespace"]:
        again = [sys.executable, "-m", __spec__.name, "--in-namespace"]
        os.execvp("unshare", ["unshare", "--user", "--map-root-user", "--uts", *again])
    socket.sethostname(HOST)
    FOLDER.mkdir()
    try:
        release = install_release(FOLDER / "release")
        # The lease is short because the tests wait for those of the killed worker to run out.
        with contextlib.closing(Cluster(lease=2)) as cluster:
            record_pool(release, cluster)
        with contextlib.closing(Cluster()) as cluster:
            record_surface(release, cluster)
    finally:
        shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main()
