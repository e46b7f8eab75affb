"""Installs the release from git history, and runs its workers, monitors, scripts and command."""

import io
import itertools
import os
import shutil
import subprocess
import sysconfig
import tarfile
import tomllib
import venv
from pathlib import Path

from tests.support.cluster import REPOSITORY
from tests.support.inside import until
from tests.support.store.invariants import allow_keys

COMMIT = "4d067d6"
PACKAGES = ("tasks_pkg", "workers", "scheduler")


class Installation:
    """A virtual environment with one version of Jobyard, and links to the tests' other packages.

    Unlike PYTHONPATH or an editable install, it keeps the other version out of reach, and keeps
    Jobyard's own source out of cache keys, as on a user's machine.
    """

    def __init__(self, folder, entry_point):
        self.folder = Path(folder)
        self.python = self.folder / "bin" / "python"
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
        self._numbers = itertools.count()

        venv.create(self.folder, symlinks=True)
        for path in Path(sysconfig.get_path("purelib")).iterdir():
            if path.suffix != ".pth" and path.name not in PACKAGES:
                (self.packages / path.name).symlink_to(path)
        module, function = entry_point.split(":")
        (self.folder / "bin" / "jobyard").write_text(
            f"import sys\nfrom {module} import {function}\nsys.exit({function}())\n"
        )

    def run(self, *args, cluster=None, cwd=None, code=0, **env):
        """Run Python with these arguments, require its exit code, and return the ended process.

        Without a `cluster` it has the test's environment, which the fixtures point at their pool.
        """
        done = subprocess.run(
            [self.python, *map(str, args)],
            env=(cluster.env() if cluster else os.environ) | env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=90,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def script(self, source, *args, **options):
        """Run this source text as a client, and return what it printed."""
        return self.run("-c", source, *args, **options).stdout.strip()

    def jobyard(self, *args, **options):
        """Run this version's command, and return the ended process."""
        return self.run(self.folder / "bin" / "jobyard", *args, **options)

    def worker(self, cluster, queues="default", slots=1, *, wait=True, **env):
        """Start a worker of this version, as `Cluster.worker` does. The cluster ends it."""
        name = f"{self.folder.name}{next(self._numbers)}@test"
        command = [self.python, "-P", "-m", "celery", "-A", "workers", "worker"]
        command += ["-Q", queues, "-c", slots, "-n", name, "-l", "INFO"]
        env = {"JOBYARD_HOME": cluster.folder / name} | env
        allow_keys(cluster.redis, "_kombu.binding*")  # The release's workers leave these.
        process = cluster.spawn(command, name, **env)
        process.home = Path(env["JOBYARD_HOME"])
        if wait:
            until(
                lambda: name in [worker.name for worker in cluster.pool.list_workers()], what=name
            )
        return process

    def monitor(self, cluster, *, wait=True, **env):
        """Start a monitor of this version, as `Cluster.monitor` does. The cluster ends it."""
        name = f"{self.folder.name}-monitor{next(self._numbers)}"
        command = [self.python, "-P", "-m", "celery", "-A", "scheduler", "beat"]
        process = cluster.spawn(command, name, **env)
        if wait:
            cluster.await_rounds(1)
        return process


def install_release(folder):
    """Install the release's source, which `git archive` takes from this clone's history."""
    archive = subprocess.run(
        ["git", "-C", REPOSITORY, "archive", COMMIT, *PACKAGES], capture_output=True
    )
    assert archive.returncode == 0, (
        f"These tests need commit {COMMIT}. In a shallow clone, run `git fetch --unshallow`.\n"
        + archive.stderr.decode()
    )
    installation = Installation(folder, "tasks_pkg.cli:main")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)  # New in Python 3.11.4.
        tar.extractall(installation.packages)
    return installation


def install_today(folder):
    """Install a copy of the working tree's source."""
    settings = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    installation = Installation(folder, settings["project"]["scripts"]["jobyard"])
    for package in settings["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        shutil.copytree(REPOSITORY / package, installation.packages / package)
    return installation
