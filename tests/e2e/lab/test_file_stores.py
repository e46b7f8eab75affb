"""S3, and stores that fail."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
import s3fs

from tasks_pkg import FileUnavailable, JobFailed, current_job
from tests.support.cluster import BIN, jobyard
from tests.support.inside import until
from tests.support.nodes.faults import with_small_disk
from tests.support.programs import free_port, program

GB = 10**9


@pytest.fixture
def s3(cluster, monkeypatch):
    """MinIO on loopback, with the bucket "lab". Nothing looks for keys anywhere else."""
    port = free_port()
    for name in [name for name in os.environ if name.startswith("AWS_") or "proxy" in name.lower()]:
        monkeypatch.delenv(name)
    for name, value in {
        "ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": "dummy-secret",
        "EC2_METADATA_DISABLED": "true",
        "SHARED_CREDENTIALS_FILE": os.devnull,
        "CONFIG_FILE": os.devnull,
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    (cluster.folder / "s3/lab").mkdir(parents=True)
    command = [program("minio"), "server", "--address", f"127.0.0.1:{port}", cluster.folder / "s3"]
    quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": cluster.folder}
    server = cluster.spawn(
        command, "minio", MINIO_ROOT_USER="dummy", MINIO_ROOT_PASSWORD="dummy-secret", **quiet
    )
    until(lambda: "API:" in server.log.read_text())
    s3fs.S3FileSystem.clear_instance_cache()
    server.client = s3fs.S3FileSystem(use_listings_cache=False)
    yield server
    s3fs.S3FileSystem.clear_instance_cache()


def peak(pid):
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


@pytest.mark.timeout(900)  # MinIO takes minutes for it on two busy cores.
@pytest.mark.long
def test_a_gigabyte_goes_through_s3_in_bounded_memory(cluster, s3, tmp_path):
    def write():
        digest, block = hashlib.sha256(), os.urandom(10**6)
        with open("model", "wb") as file:
            for number in range(1000):
                file.write(data := b"%4d" % number + block[4:])
                digest.update(data)
        return digest.hexdigest()

    worker = cluster.worker(JOBYARD_FILES="s3://lab/pool")
    job = cluster.pool.options(cache=True).submit(write)
    digest = job.result()
    assert [
        file["size"] for file in s3.client.find("lab/pool/" + job.id, detail=True).values()
    ] == [GB]
    assert peak(worker.pid) < 0.4 * GB

    code = (
        "import sys, tasks_pkg as t; t.Pool().get_job(sys.argv[1]).download('model', sys.argv[2])"
    )
    code += "; print(flush=True); input()"
    client = subprocess.Popen([sys.executable, "-c", code, job.id, tmp_path], stdin=-1, stdout=-1)
    assert client.stdout.readline()
    assert peak(client.pid) < 0.4 * GB
    client.communicate(b"\n")
    with open(tmp_path / "model", "rb") as file:
        assert hashlib.file_digest(file, "sha256").hexdigest() == digest
    (tmp_path / "model").unlink()

    hit = cluster.pool.options(cache=True).submit(write)
    assert hit.cached
    assert "s3://lab/pool" in jobyard("doctor", "files").stdout
    job.delete()
    hit.delete()
    assert s3.client.find("lab/pool/" + job.id) == []


def test_a_store_that_has_gone_costs_no_finished_work(cluster, s3, gate, tmp_path):
    def train():
        Path("early").write_text("1")
        current_job().save("early")
        gate.wait()
        Path("late").write_text("2")
        return "done"

    cluster.worker(JOBYARD_FILES="s3://lab/pool", AWS_MAX_ATTEMPTS=1)
    job = cluster.pool.submit(train)
    gate.reached()
    assert job.download("early", tmp_path).read_text() == "1"
    s3.kill()
    gate.open()
    assert job.result() == "done"
    assert "stayed on the node" in job.logs()
    assert "the file store s3://lab/pool failed" in job.logs()
    assert job.download("late", tmp_path).read_text() == "2"


def on_a_small_disk(cluster, folder, **env):
    """A worker that alone sees a filesystem of 2 MB at `folder`."""
    command = [*with_small_disk(folder, "2m"), BIN / "jobyard", "worker", "-c", "1"]
    worker = cluster.spawn(command, "small", **env)
    until(lambda: cluster.pool.list_workers() or worker.poll())
    assert worker.poll() is None, worker.log.read_text()
    return worker


def test_a_full_file_store_refuses_a_save_and_leaves_files_on_the_node(cluster, tmp_path):
    def train(saves):
        Path("model").write_bytes(b"x" * 3_000_000)
        return saves and current_job().save("model")

    on_a_small_disk(cluster, tmp_path / "store", JOBYARD_FILES=tmp_path / "store")
    with pytest.raises(JobFailed, match="No space left") as raised:
        cluster.pool.submit(train, True).result()
    assert isinstance(raised.value.__cause__, FileUnavailable)
    job = cluster.pool.submit(train, False)
    assert job.result() is False
    assert job.download("model", tmp_path).stat().st_size == 3_000_000


def test_a_job_that_fills_its_nodes_disk_keeps_its_result_and_its_files(cluster, tmp_path):
    def fill():
        try:
            Path("model").write_bytes(b"x" * 3_000_000)
        except OSError:
            print("The disk is full.")
        return "y" * 100_000

    home = tmp_path / "home"
    worker = on_a_small_disk(cluster, home, JOBYARD_HOME=home, JOBYARD_REDIS_FILES_LIMIT="1kB")
    job = cluster.pool.submit(fill)
    assert job.result() == "y" * 100_000
    assert "Some output is lost" in job.logs()
    kept = job._files()["model"].content
    assert os.stat(f"/proc/{worker.pid}/root{kept.url}").st_size == kept.size > 10**6


def test_a_large_result_goes_to_the_file_store_when_redis_is_full(cluster, gate, tmp_path):
    cluster.worker(JOBYARD_FILES=tmp_path / "store")
    job = cluster.pool.submit(lambda: gate.wait() or print("last words") or b"x" * 5_000_000)
    gate.reached()
    cluster.redis.config_set("maxmemory", cluster.redis.info()["used_memory"] + 10**6)
    gate.open()
    assert (len(job.result()), job.logs()) == (5_000_000, "last words\n")
    assert [path.name for path in tmp_path.glob("store/*/*/*")] == ["result-1-pickle"]
