"""A submitter with packages of its own, and nodes that can see neither those nor its project."""

import os
import subprocess
import textwrap

from tasks_pkg.environments import uv
from tests.support.environments.virtualenv import Virtualenv

_HIDING = 'while [ "$1" != -- ]; do mount -t tmpfs none "$1" || exit; shift; done; shift; exec "$@"'


def hiding(*folders):
    """The words before a command that make these folders look empty to it."""
    return ["unshare", "-rm", "sh", "-c", _HIDING, "sh", *folders, "--"]


def run_uv(*arguments, **options):
    subprocess.run([uv.program(), "--quiet", *map(str, arguments)], check=True, **options)


class Python(Virtualenv):
    """A virtualenv that runs Jobyard, and into which a test installs packages."""

    def install(self, *requirements):
        run_uv("pip", "install", "--python", self.python, *requirements)

    def uninstall(self, *names):
        run_uv("pip", "uninstall", "--python", self.python, *names)


class Lab:
    def __init__(self, cluster, index, folder, project):
        self.cluster, self.index, self.project = cluster, index, project
        self._folder = folder
        self.own = folder / "submitter"
        """What is in here is hidden from nodes."""
        self.submitter = Python(self.own / "venv", is_blank=True)

    def node(self, *packages, **options):
        """Start a worker, whose Python has these packages and what a worker needs."""
        python = Python(self._folder / f"node{len(list(self._folder.glob('node*')))}")
        if packages:
            python.install(*packages)
        # The tests' `celery` is a script, which another Python can run.
        prefix = [*hiding(self.own, self.project.root), python.python]
        worker = self.cluster.worker(prefix=prefix, **options)
        worker.python = python
        return worker

    def jobyard(self, *args, code=0):
        return self.python("-P", "-m", "tasks_pkg", *args, code=code)

    def run(self, *args):
        """Submit with `jobyard run`, and return the job."""
        return self.cluster.pool.get_job(self.jobyard("run", *args).stdout.split()[0])

    def refusal(self, *args):
        return " ".join(self.jobyard("run", *args, code=2).stderr.split())

    def sweep(self, *args):
        return self.cluster.pool.get_batch(self.jobyard("sweep", *args).stdout.split()[0])

    def script(self, text):
        """Run a script that has `pool` and prints the ids of jobs, and return those jobs."""
        source = f"from tasks_pkg import *\npool = Pool()\n{textwrap.dedent(text)}"
        self.project.write({"submit.py": source})
        return list(map(self.cluster.pool.get_job, self.python("submit.py").stdout.split()))

    def python(self, *args, code=0):
        done = subprocess.run(
            [self.submitter.python, *map(str, args)],
            env=os.environ | {"JOBYARD_HOME": str(self.own / "home")},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done


def built_on(worker):
    """The environments that are ready on a node."""
    return [marker.parent for marker in worker.home.glob("environments/*/built/*/ready")]


def builds_in(*jobs):
    """How many builds the logs of these jobs tell of."""
    logs = (job.logs(attempt=attempt.number) for job in jobs for attempt in job.attempts)
    return sum(log.count("Building its environment") for log in logs)
