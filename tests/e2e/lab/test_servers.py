"""Pools on servers that others run: with passwords, users, TLS and Sentinel, all on loopback."""

import json
import subprocess

import pytest
import redis

from tasks_pkg import InvalidInput, JobyardError, Pool, PoolUnreachable
from tests.support.cluster import BIN, jobyard, marked_processes
from tests.support.inside import echo, held, until
from tests.support.programs import accepts, free_port, program
from tests.support.store.invariants import check_store

SECRET, IN_URL = "s3cret/p@ss", "s3cret%2Fp%40ss"
BOTH = pytest.mark.parametrize("kind", ["redis-server", "valkey-server"])


def serve(cluster, kind, *lines, sentinel=False, tls=False):
    port = free_port()
    (folder := cluster.folder / str(port)).mkdir()
    listen = ["port 0", f"tls-port {port}"] if tls else [f"port {port}"]
    own = [] if sentinel else ["appendonly yes"]
    (folder / "conf").write_text("\n".join(["bind 127.0.0.1", *listen, *own, *lines, ""]))
    command = [program(kind), folder / "conf", *["--sentinel"] * sentinel]
    process = cluster.spawn(command, f"server{port}", folder)
    until(lambda: accepts(port) or process.poll())
    assert process.poll() is None, process.log.read_text()
    process.port = port
    return process


def join(cluster, url):
    cluster.spawn([BIN / "jobyard", "worker", url, "-c", 2], "joined")
    cluster.spawn([BIN / "celery", "-A", "scheduler", "beat"], "beat", JOBYARD_URL=url)
    pool = Pool(url)
    until(lambda: all(pool._store.workers.read()))
    return pool


def assert_secret_is_kept(cluster, url, pool):
    job = pool.run("env && jobyard ls")
    job.result()
    env = {"JOBYARD_URL": url}
    inspect = [BIN / "celery", "-A", "workers", "inspect", "-t", "30", "stats", "-d"]
    texts = [
        *(log.read_text() for log in cluster.folder.glob("*.log")),
        *(" ".join(process.cmdline()) for process in marked_processes(str(cluster.folder))),
        job.logs(),
        repr(pool),
        jobyard("doctor", env=env).stdout,
        subprocess.check_output(
            [*inspect, pool.list_workers()[0].name], env=cluster.env(**env), text=True
        ),
    ]
    assert not [text for text in texts if "s3cret" in text]


@BOTH
def test_a_user_with_the_manuals_permissions_works_over_tls_and_nobody_else_gets_in(cluster, kind):
    key, cert = cluster.folder / "key.pem", cluster.folder / "cert.pem"
    make = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*make.split(), "-keyout", key, "-out", cert], check=True, capture_output=True)
    server = serve(
        cluster,
        kind,
        *(f"tls-cert-file {cert}", f"tls-key-file {key}", "tls-auth-clients no"),
        "user default off",
        f"user lab on >{SECRET} ~* &* +@all -@admin",
        f"user weak on >{SECRET} ~* +@all",
        tls=True,
    )
    bare = f"rediss://lab:{IN_URL}@127.0.0.1:{server.port}/2"
    url = f"{bare}?ssl_ca_certs={cert}"
    pool = join(cluster, url)
    assert pool.sweep(echo, value=[1, 2]).results() == [1, 2]
    assert_secret_is_kept(cluster, url, pool)

    for wrong, words in [
        (bare, "certificate verify failed"),
        (url.replace("127.0.0.1", "localhost"), "mismatch"),
        (url.replace("ss@", "x@"), "did not let us in"),
        (url.replace("lab:", "weak:"), "lacks a permission"),
    ]:
        with pytest.raises(PoolUnreachable, match=words) as raised:
            Pool(wrong).submit(echo).result()
        assert "s3cret" not in str(raised.value)


@BOTH
def test_a_running_job_rides_out_a_failover(cluster, kind, gate):
    login = [f'requirepass "{SECRET}"', f'masterauth "{SECRET}"', "repl-diskless-sync-delay 0"]
    master = serve(cluster, kind, *login)
    replica = serve(cluster, kind, *login, f"replicaof 127.0.0.1 {master.port}")
    first, second = (
        redis.Redis("127.0.0.1", server.port, password=SECRET) for server in (master, replica)
    )
    until(lambda: second.info()["master_link_status"] == "up")
    sentinel = serve(
        cluster,
        kind,
        "requirepass s3cret2",
        f"sentinel monitor lab 127.0.0.1 {master.port} 1",
        f'sentinel auth-pass lab "{SECRET}"',
        "sentinel down-after-milliseconds lab 2000",
        "sentinel failover-timeout lab 5000",
        sentinel=True,
    )
    hosts = f"127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}"
    url = f"sentinel://:{IN_URL}@{hosts}/lab?sentinel_password=s3cret2"
    pool = join(cluster, url)
    running, stopped = pool.submit(held, gate), pool.submit(held, gate)
    gate.reached(times=2)
    offset = first.info()["master_repl_offset"]
    until(lambda: second.info()["slave_repl_offset"] >= offset)

    master.kill()
    assert pool._connection.patient_store().records.state(running.id).status == "running"
    assert stopped.stop().wait()
    assert pool.submit(echo, 3).result() == 3
    gate.open()
    assert running.result() == 1
    assert_secret_is_kept(cluster, url, pool)
    check_store(second)
    with pytest.raises(InvalidInput, match="is a Sentinel"):
        Pool(f"redis://:s3cret2@127.0.0.1:{sentinel.port}")


@BOTH
def test_redis_cluster_is_refused(cluster, kind):
    server = serve(cluster, kind, "cluster-enabled yes", f"cluster-port {free_port()}")
    with pytest.raises(JobyardError, match="Redis Cluster, which Jobyard cannot use"):
        Pool(f"redis://127.0.0.1:{server.port}")


def test_a_worker_refuses_an_evicting_redis_even_one_that_comes_up_later(cluster):
    late = cluster.folder / "late.sock"
    worker = cluster.worker(wait=False, JOBYARD_URL=f"redis+socket://{late}")
    until(lambda: "Waiting for it" in worker.log.read_text())
    cluster.redis.config_set("maxmemory-policy", "allkeys-lru")
    late.symlink_to(cluster.socket)
    assert worker.wait() == 1
    assert "Set maxmemory-policy to noeviction" in worker.log.read_text()


def test_all_refuse_a_newer_format(cluster):
    cluster.redis.set("jobyard:format", 2)
    for process in (cluster.worker(wait=False), cluster.monitor(wait=False)):
        assert process.wait() == 1
        assert "Upgrade Jobyard" in process.log.read_text()
    assert "has format 2" in jobyard("doctor", code=1).stdout


def test_the_doctor_names_each_fix_and_then_finds_all_well(cluster, tmp_path):
    def examine(code):
        found = json.loads(jobyard("doctor", "--json", code=code).stdout)
        return {
            finding["check"]: finding["text"] for finding in found if finding["verdict"] != "ok"
        }

    (tmp_path / "file").touch()
    worker = cluster.worker(JOBYARD_FILES=tmp_path / "file/store")
    until(lambda: cluster.pool.list_workers()[0].files_problem)
    job = cluster.pool.options(queue="gpu").submit(echo)
    [real] = cluster.pool.list_workers()
    other = type(real)("old", "old@node", "node", 1, ("x",), 1, "3.9.1")
    cluster.store.workers.heartbeat(other, 99, [])
    faults = {"maxmemory-policy": "volatile-lru", "appendonly": "no", "maxmemory": 1}
    for name, value in faults.items():
        cluster.redis.config_set(name, value)
    found = examine(1)
    fixes = {
        "eviction": "noeviction",
        "persistence": "appendonly",
        "memory": "jobyard prune",
        "monitor": "celery -A scheduler beat",
        "queues": "jobyard worker -Q gpu",
        "python": "old@node has Python 3.9.1",
        "files": "Not a directory",
    }
    assert found.keys() == fixes.keys()
    assert all(words in found[name] for name, words in fixes.items()), found

    for name, value in zip(faults, ("noeviction", "yes", 0), strict=True):
        cluster.redis.config_set(name, value)
    worker.terminate()
    cluster.store.workers.leave("old")
    cluster.worker("gpu", JOBYARD_FILES=tmp_path / "store")
    cluster.monitor()
    job.wait()
    worker.wait()
    assert examine(0) == {}
    assert "Did you mean 'monitor'" in jobyard("doctor", "moniter", code=2).stderr


def test_the_doctor_starts_no_pool(embedded):
    assert "Run `jobyard up`" in jobyard("doctor", code=1).stdout
    assert not embedded.exists()
