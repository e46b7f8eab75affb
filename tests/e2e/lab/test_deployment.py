"""The compose file and the systemd unit, with each service's own words run as a local process."""

import base64
import configparser
import http.client
import json
import os
import re
import shlex
import subprocess

import pytest

from tasks_pkg import Pool
from tasks_pkg.local.server.program import SERVER_SETTINGS
from tasks_pkg.local.services import FLOWER_COLUMNS
from tasks_pkg.model.options import Options
from tasks_pkg.model.values.units import parse_duration
from tests.support.cluster import BIN, REPOSITORY, marked_processes
from tests.support.inside import echo, ended, held, until
from tests.support.programs import free_port, program

SECRETS = {"REDIS_PASSWORD": "s3cret", "FLOWER_LOGIN": "lab:s3cret"}


def compose_config(env):
    command = [program("docker-compose"), "--env-file", os.devnull, "--profile", "gpu", "config"]
    return subprocess.run(
        [*command, "--format", "json"], cwd=REPOSITORY, env=env, capture_output=True, text=True
    )


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_needs_both_secrets(missing):
    done = compose_config({name: value for name, value in SECRETS.items() if name != missing})
    assert done.returncode
    assert f"Set {missing}" in done.stderr


def test_compose_gives_redis_the_embedded_pools_settings():
    script = json.loads(compose_config(SECRETS).stdout)["services"]["redis"]["command"][-1]
    lines = [tuple(shlex.split(line)) for line in script.splitlines()]
    assert set(SERVER_SETTINGS.items()) <= set(lines)


def test_compose_gives_flower_the_embedded_pools_columns():
    command = json.loads(compose_config(SECRETS).stdout)["services"]["flower"]["command"]
    assert f"--tasks-columns={','.join(FLOWER_COLUMNS)}" in command


def test_the_services_of_compose_make_a_healthy_pool(cluster):
    text = compose_config(SECRETS).stdout
    services = json.loads(text)["services"]
    assert {
        port["host_ip"] for service in services.values() for port in service.get("ports", ())
    } == {"127.0.0.1"}
    assert services["gpu-worker"]["profiles"] == ["gpu"]
    assert parse_duration(services["worker"]["stop_grace_period"], "") > Options().grace
    assert re.findall(r"(?m)^USER (.*)", (REPOSITORY / "Dockerfile").read_text()) == ["jobyard"]

    ports = {port: str(free_port()) for port in ("6379", "6380", "5555", "8765")}
    (data := cluster.folder / "data").mkdir()
    here = {"$$": "$", "0.0.0.0": "127.0.0.1", "@redis:": "@127.0.0.1:", "dir /data": f"dir {data}"}
    path = os.pathsep.join(map(str, [BIN, program("valkey-server").parent, os.environ["PATH"]]))

    def local(words):
        pattern = "|".join(map(re.escape, here | ports))
        return [re.sub(pattern, lambda match: (here | ports)[match[0]], word) for word in words]

    def env_of(name):
        given = {key: value for key, value in services[name]["environment"].items() if value}
        return dict(zip(given, local(given.values()), strict=True)) | {"PATH": path}

    def is_healthy(name):
        kind, *words = local(services[name]["healthcheck"]["test"])
        command = ["sh", "-c", *words] if kind == "CMD-SHELL" else words
        return not subprocess.run(
            command, env=cluster.env(**env_of(name)), capture_output=True
        ).returncode

    for name in ("redis", "monitor", "flower", "ui", "worker", "gpu-worker"):
        assert name == "gpu-worker" or not is_healthy(name), name
        cluster.spawn(local(services[name]["command"]), name, **env_of(name))
        until(lambda name=name: is_healthy(name), what=name)

    pool = Pool(env_of("worker")["JOBYARD_URL"])
    assert [pool.options(queue=queue).submit(echo, 1).result() for queue in ("default", "gpu")] == [
        1,
        1,
    ]
    stored = ended(pool.run("echo text > model"))._files()["model"].content
    assert stored.url.startswith(f"{cluster.folder}/home/files/")
    assert pool._store.client.check().append_only
    token = re.search(r"token=(\w+)", (cluster.folder / "ui.log").read_text())[1]
    dashboard = http.client.HTTPConnection("127.0.0.1", ports["8765"])
    dashboard.request("GET", "/api/v1/jobs", headers={"Authorization": f"Bearer {token}"})
    assert len(json.load(dashboard.getresponse())) == 3
    assert not [
        process
        for process in marked_processes(str(cluster.folder))
        if "s3cret" in " ".join(process.cmdline())
    ]
    for login, status in ((b"lab:wrong", 401), (b"lab:s3cret", 200)):
        flower = http.client.HTTPConnection("127.0.0.1", ports["5555"])
        flower.request(
            "GET", "/api/tasks", headers={"Authorization": b"Basic " + base64.b64encode(login)}
        )
        assert flower.getresponse().status == status


def test_the_units_worker_hands_its_job_back_when_it_is_stopped(cluster, gate):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(REPOSITORY / "deploy/jobyard-worker.service")
    service = unit["Service"]
    assert parse_duration(service["TimeoutStopSec"], "") > Options().grace
    env = dict(word.split("=") for word in service["Environment"].split())
    line = (
        service["ExecStart"]
        .replace("/opt/jobyard/bin", str(BIN))
        .replace("${QUEUES}", env["QUEUES"])
    )
    worker = cluster.spawn(shlex.split(line), "unit")
    job = cluster.pool.submit(held, gate)
    gate.reached()
    worker.terminate()
    assert worker.wait() == 0
    assert (job.status, job.attempts[0].cause) == ("queued", "shutdown")
