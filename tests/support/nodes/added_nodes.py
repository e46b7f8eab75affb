"""Runs the commands for added nodes, which may take minutes on a busy machine."""

import json

from tests.support.cluster import jobyard
from tests.support.inside import until

LONG = 280


def add(*words, code=0, env=None):
    return jobyard("add", *words, code=code, env=env, timeout=LONG)


def nodes():
    return {node["host"]: node for node in json.loads(jobyard("nodes", "--json").stdout)}


def await_state(host, *states):
    return until(
        lambda: (node := nodes()[host])["state"] in states and node, 120, f"{host} to be {states}"
    )


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))
