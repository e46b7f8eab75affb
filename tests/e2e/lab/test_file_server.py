"""The embedded pool's file server, used from machines that cannot see the pool's folder."""

import contextlib
import hashlib
import io
import os
import subprocess
from pathlib import Path

import httpx
import pytest

from tasks_pkg import FileUnavailable, Pool, current_job
from tasks_pkg.files.hashing_reader import HashingReader
from tasks_pkg.model.places.address import Address
from tasks_pkg.model.values.units import MB
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from tasks_pkg.store.connection.client import RedisClient
from tests.support.cluster import BIN, jobyard
from tests.support.embedded import daemon_of, server_client
from tests.support.environments.lab import hiding
from tests.support.inside import ended, until
from tests.support.nodes.proxy import Proxy
from tests.support.programs import free_port
from tests.support.web.dashboard import Dashboard


class Lab:
    """Gives the pool a second address, on socket files that pass through proxies."""

    def __init__(self, home, folder, stack):
        self.home, self._folder, self._stack = home, folder, stack
        socket = Settings.load().socket
        self.redis = self._closed(Proxy(folder / "far.sock", socket))
        self.http = self._closed(Proxy(folder / "far.http", socket.with_suffix(".http")))
        self.store = Store(RedisClient(Address.parse(self.redis.url)))
        self.listing = Pool()._connection.store.file_directory.listing()
        self.pool = Pool()

    def elsewhere(self, *words, url=None, **env):
        """The command and the variables of `jobyard` on a machine without the pool's home."""
        env |= {"JOBYARD_URL": url or self.redis.url, "JOBYARD_HOME": str(self._folder / "node")}
        return {"args": [*hiding(self.home), BIN / "jobyard", *words], "env": os.environ | env}

    def run(self, *words, **env):
        options = {"capture_output": True, "text": True, "check": True}
        return subprocess.run(**self.elsewhere(*words, **env), **options).stdout

    def worker(self, **env):
        process = subprocess.Popen(**self.elsewhere("worker", "-Q", "far", "-n", "far", **env))
        self._stack.callback(process.wait)
        self._stack.callback(process.terminate)
        until(lambda: len(self.pool.list_workers()) == 2)
        return self.pool.options(queue="far")

    def send(self, name, data):
        self.store.file_server.send(name, HashingReader(io.BytesIO(data), len(data)))

    def client(self, token=None):
        transport = httpx.HTTPTransport(uds=self.listing.socket)
        headers = {"authorization": f"Bearer {token or self.listing.token}"}
        client = httpx.Client(transport=transport, base_url="http://localhost", headers=headers)
        client.timeout = 60
        return self._closed(client)

    def _closed(self, thing):
        return self._stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def start(embedded, tmp_path_factory):
    with contextlib.ExitStack() as stack:

        def start(*words, **env):
            jobyard("up", "-c", 1, *words, env=env)
            return Lab(embedded, tmp_path_factory.mktemp("l"), stack)

        yield start


@pytest.fixture
def lab(start):
    return start()


def used_memory():
    with server_client() as redis:
        return redis.info("memory")["used_memory"]


def write(name, size):
    Path(name).write_bytes(data := os.urandom(size))
    return hashlib.sha256(data).hexdigest()


def digest_of(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@pytest.mark.long
def test_an_opened_pool_serves_its_earlier_files_and_keeps_all_bulk_out_of_redis(
    embedded, start, project
):
    earlier = ended(Pool().submit(write, "model", 5 * MB))
    digest = earlier.result()
    jobyard("down")
    port = free_port()
    lab = start("--listen", f"127.0.0.1:{port}")
    url = f"redis://:{(embedded / 'pool/password').read_text()}@127.0.0.1:{port}"
    lab.run("cp", f"{earlier.id}:model", "copy", url=url)
    assert digest_of("copy") == digest

    def grow(argument):
        write("checkpoint", 20 * MB)
        for step in range(600):
            current_job().log(step=step, loss=step)
        # A job has no password, and reaches the files through its worker.
        model = Pool().get_job(earlier_id).download("model")
        return argument + Path("weights").read_bytes() + model.read_bytes()

    earlier_id, argument = earlier.id, os.urandom(20 * MB)
    far = lab.worker(url=url)
    project.write({"weights": os.urandom(20 * MB)})
    before = used_memory()
    job = far.options(inputs=["weights"]).submit(grow, argument)
    assert job.result() == argument + Path("weights").read_bytes() + Path("copy").read_bytes()
    assert used_memory() - before < 5 * MB
    until(lambda: list(embedded.glob("files/*/*/curve-*")))
    assert "warning" not in lab.run("doctor", "files", url=url)

    with httpx.Client(base_url=f"http://127.0.0.1:{lab.listing.port}", trust_env=False) as port:
        login = {"authorization": f"Bearer {(embedded / 'ui/token').read_text()}"}
        assert port.get("/api/v1/jobs", headers=login).status_code == 401


def test_one_server_has_the_api_and_the_files_each_under_its_own_token(lab):
    files, api = lab.client(), lab.client(until(lambda: _token_of(lab)))
    lab.send("job/token/name", b"text")
    assert files.get("/files/job/token/name").content == b"text"
    assert api.get("/api/v1/jobs").json() == []
    assert files.get("/api/v1/jobs").status_code == 401
    for method in ("GET", "HEAD", "PUT", "DELETE"):
        assert api.request(method, "/files/job/token/name?offset=0").status_code == 401
    assert os.stat(lab.listing.socket).st_mode & 0o777 == 0o600


def _token_of(lab):
    return (path := lab.home / "ui/token").exists() and path.read_text()


def test_the_server_stays_in_its_folder(lab, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "secret").write_text("text")
    (lab.home / "files/job/token").mkdir(parents=True)
    (lab.home / "files/job/link").symlink_to(outside)
    (lab.home / "files/job/token/link").symlink_to(outside / "secret")
    names = (
        "job/link/secret",
        "job/token/link",
        "%2e%2e/pool/plan.json",
        "a/b",
        "a/b/c/d",
        "a/b/%00",
    )
    for name in names:
        for method in ("GET", "PUT", "DELETE"):
            response = lab.client().request(method, f"/files/{name}?offset=0")
            assert response.status_code in (400, 404), (method, name)
    assert lab.client().get("/files/job/link?list=true").status_code == 400
    assert (outside / "secret").read_text() == "text"


def test_a_file_is_stored_only_if_it_matches_its_digest_and_is_never_replaced(lab):
    def put(data, claimed):
        query = f"offset=0&size={len(data)}&sha256={hashlib.sha256(claimed).hexdigest()}"
        return lab.client().put(f"/files/job/token/name?{query}", content=data).status_code

    assert put(b"text", b"other") == 409
    assert not list(lab.home.glob("files/*/*"))
    assert [put(b"text", b"text"), put(b"text", b"text"), put(b"next", b"next")] == [201, 201, 409]
    assert (lab.home / "files/job/token/name").read_bytes() == b"text"


@pytest.mark.parametrize("size", [0, 1, MB, MB + 1, 70 * MB])
def test_a_transfer_goes_on_from_where_it_broke(lab, size):
    data = os.urandom(size)
    lab.http.cut_every = 20 * MB
    lab.send("job/token/name", data)
    assert b"".join(lab.store.file_server.read("job/token/name")) == data
    assert b"".join(lab.store.file_server.read("job/token/name", size // 2)) == data[size // 2 :]
    assert lab.http.cuts >= 2.5 * size // (20 * MB)
    assert lab.http.carried < 2.5 * size + (1 + lab.http.cuts) * 3 * MB


def test_an_upload_outlives_a_lost_reply_and_the_death_of_the_server(lab):
    lab.send("job/token/first", b"")
    lab.http.lose_reply_to(b"0\r\n\r\n")  # This ends a body.
    lab.send("job/token/small", b"text")
    assert lab.http.has_lost_it

    def kill_server_once(_):
        if reader.size == 40 * MB:
            [server] = [
                child for child in daemon_of(lab.home).children() if "web" in str(child.cmdline())
            ]
            server.kill()

    data = os.urandom(60 * MB)
    reader = HashingReader(io.BytesIO(data), len(data), kill_server_once)
    lab.store.file_server.send("job/token/large", reader)
    assert (lab.home / "files/job/token/large").read_bytes() == data
    assert lab.http.carried < 80 * MB


def test_a_stored_file_that_has_changed_is_refused(lab):
    job = ended(lab.pool.submit(write, "model", 100))
    Path(job._files()["model"].content.url).write_bytes(bytes(100))
    with pytest.raises(subprocess.CalledProcessError) as failure:
        lab.run("cp", f"{job.id}:model", ".")
    assert "has changed since" in failure.value.stderr


def test_a_far_cache_hits_while_the_files_are_there_and_not_once_they_have_gone(lab):
    def run():
        words = "run", "--wait", "--cache", "--", "sh", "-c", "date +%N > model"
        return lab.pool.get_job(lab.run(*words).split()[0])

    first = run()
    assert run().cached
    os.remove(first._files()["model"].content.url)
    assert not run().cached


def test_a_node_that_reaches_only_redis_goes_on_under_the_pools_limit(start, project):
    lab = start(JOBYARD_REDIS_TOTAL_LIMIT="50MB")
    lab.http.cut()
    far = lab.worker()
    warning = until(lambda: "warning" in (said := jobyard("doctor", "files").stdout) and said)
    assert "cannot reach the pool's file server" in warning

    def copy(argument):
        Path("copy").write_bytes(current_job().dependencies[0].download("model").read_bytes())
        return len(argument)

    near = ended(lab.pool.submit(write, "model", 30 * MB))
    job = far.options(after=near).submit(copy, os.urandom(3 * MB))
    assert job.result() == 3 * MB
    assert job._files()["copy"].content.url.startswith("pool:")

    too_much = ended(far.submit(write, "model", 30 * MB))
    assert "no files beyond 50 MB" in too_much._files()["model"].content.node_local_reason

    before = used_memory()
    assert "Moved 1 file of 30 MB" in jobyard("move-files").stderr
    until(lambda: used_memory() < before - 25 * MB)
    lab.run("cp", f"{job.id}:copy", ".")
    assert digest_of("copy") == near.result()
    assert lab.pool.usage().total.redis < MB
    job.delete()
    assert not list(lab.home.glob("files/moved/*/*"))


def test_a_full_disk_at_the_pool_leaves_a_file_on_its_node_with_the_cause(lab):
    far = lab.worker()
    until(lambda: "warning" not in jobyard("doctor", "files").stdout)
    name = "job/token/name"
    (lab.home / "files/.unfinished").mkdir(exist_ok=True)
    (lab.home / "files/.unfinished" / hashlib.sha256(name.encode()).hexdigest()).symlink_to(
        "/dev/full"
    )
    with pytest.raises(OSError, match="No space left"):
        lab.send(name, bytes(5 * MB))

    until(lambda: not os.listdir(lab.home / "files/.unfinished"))
    (lab.home / "files/.unfinished").rmdir()
    (lab.home / "files/.unfinished").touch()
    stored = ended(far.submit(write, "model", MB))._files()["model"].content
    assert f"the file store {lab.home}/files on " in stored.node_local_reason
    assert "file server fails" in jobyard("doctor", "files", code=1).stdout


def test_large_code_is_sent_again_if_its_folder_was_deleted_and_goes_with_a_prune(lab, project):
    def run():
        return ended(lab.pool.run("wc -c < table.py"))

    project.write({"table.py": "#" * MB})
    jobs = [run()]
    subprocess.run(["rm", "-r", lab.home / "files/blobs", lab.home / "code"], check=True)
    jobs.append(run())
    assert [job.logs().strip() for job in jobs] == [str(MB)] * 2
    assert lab.pool.usage().code_on_disk == MB > lab.pool.usage().code

    with server_client() as redis:
        for index in ("jobyard:blobs", "jobyard:snapshots"):
            redis.zadd(index, dict.fromkeys(redis.zrange(index, 0, -1), 0))
    (lab.home / "files").rename(lab.home / "unmounted")
    assert not lab.pool.prune(dry_run=True)
    (lab.home / "unmounted").rename(lab.home / "files")
    for job in jobs:
        job.delete()
    lab.pool.prune()
    assert not list(lab.home.glob("files/blobs/*/*"))


def test_a_lost_file_of_code_is_noticed_behind_one_that_was_sent_again(lab, project):
    def run(second):
        project.write({"a.py": "#" * MB, "b.py": second * MB})
        return ended(lab.pool.run("head -c 1 b.py"))

    first = run("1")
    subprocess.run(["rm", "-r", lab.home / "files/blobs", lab.home / "code"], check=True)
    assert run("2").logs().strip() == "2"
    with pytest.raises(FileUnavailable, match=r"b\.py has been deleted"):
        first.clone()
    assert run("1").logs().strip() == "1"


def test_files_in_redis_are_noticed_and_move_to_a_folder_where_there_is_no_server(
    cluster, tmp_path
):
    cluster.worker()
    job = ended(cluster.pool.submit(write, "model", 110 * MB))
    assert "110 MB of jobs' files are in Redis" in jobyard("doctor", "files").stdout
    assert "Set JOBYARD_FILES" in jobyard("move-files", code=2).stderr

    reading = cluster.pool._connection.files.read(job._files()["model"].content)
    first = next(reading)
    jobyard("move-files", env={"JOBYARD_FILES": str(tmp_path / "store")})
    assert hashlib.sha256(first + b"".join(reading)).hexdigest() == job.result()
    assert "warning" not in jobyard("doctor", "files").stdout
    [path] = tmp_path.glob("store/moved/*/*")
    path.unlink()
    assert cluster.pool._connection.files.has(job._files()["model"].content) is False
    with pytest.raises(FileUnavailable):
        job.download("model")


def test_a_job_waits_for_a_file_server_that_is_down(cluster):
    port = free_port()
    server = Dashboard(cluster, "--serve-files", port)
    until(lambda: cluster.store.file_directory.listing())
    job = cluster.pool.submit(len, os.urandom(MB))
    server.stop()
    worker = cluster.worker(prefix=hiding(cluster.folder / "home"))
    until(lambda: cluster.redis.pubsub_channels("jobyard:file_replies:*"))
    cluster.await_heartbeats(worker, 10)  # An impatient reader would have given up by now.
    server.start()
    assert (job.result(), len(job.attempts)) == (MB, 1)


def test_files_stay_within_reach_when_the_pools_folder_changes(start, tmp_path):
    first = tmp_path / "home/first"
    job = ended(start(JOBYARD_FILES=str(first)).pool.submit(write, "model", 100))
    digest = job.result()
    jobyard("down")
    start().run("cp", f"{job.id}:model", ".")
    assert digest_of("model") == digest
