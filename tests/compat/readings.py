"""Has an `Installation` read a pool or its own surface, for recording and for comparing alike."""

import json
import shutil
import subprocess

from tests.compat.recordings import HERE


def read_with_api(installation, cluster):
    return json.loads(installation.run("-P", HERE / "read_pool.py", cluster=cluster).stdout)


def read_with_command(installation, cluster, words):
    """Return what the command prints with `--json`, less what is free to change."""
    printed = installation.jobyard(*words, "--json", cluster=cluster).stdout
    return json.loads(printed, object_hook=_blank_what_changes)


def read_surface(installation, cluster, folder):
    """Start a worker on the cluster, and describe the surface from a git project in `folder`."""
    files = cluster.folder / "files"
    installation.worker(cluster, wait=False, JOBYARD_GPUS="0:8GB", JOBYARD_FILES=files)
    script = shutil.copy(HERE / "read_surface.py", folder)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for words in (["init"], [*author, "commit", "--allow-empty", "-m", "Start"]):
        subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)
    return json.loads(installation.run(script, cluster=cluster, cwd=folder).stdout)


def _blank_what_changes(fields):
    """Sentences may be reworded, and the time of an open attempt goes on growing."""
    if "why" in fields:
        fields["why"] = type(fields["why"]).__name__
    if fields.get("status") in ("running", "stopping"):
        fields["elapsed"] = type(fields["elapsed"]).__name__
    return fields
