import hashlib
import os
import shutil
from pathlib import Path

import pytest

from tasks_pkg import FileUnavailable, InvalidInput, JobFailed, NotFound, current_job
from tests.support.cluster import REPOSITORY
from tests.support.inside import until


def test_its_files_are_those_that_it_creates_or_changes(pool, project):
    project.write({"same.txt": "aaa", "edited.txt": "aaa", "rewritten.txt": "aaa", "helper.py": ""})
    job = pool.run(
        "printf bbb > edited.txt; printf aaa > rewritten.txt; touch empty; "
        "python -c 'import helper'; "
        "mkdir -p out/deep; echo 1 > out/deep/a; echo 2 > 'out/b c'; chmod +x empty; "
        "ln -s out/deep/a latest; ln -s /etc/hostname outside; mkfifo pipe"
    )
    job.result()
    assert job.files() == [
        "edited.txt",
        "empty",
        "latest",
        "out/b c",
        "out/deep/a",
        "rewritten.txt",
    ]
    assert (project.root / "edited.txt").read_text() == "aaa"

    assert job.download("latest", "best/") == Path("best/latest")
    assert job.download("edited.txt", "renamed").read_text() == "bbb"
    assert os.access(job.download("empty", "best"), os.X_OK)
    job.download("out", "copy")
    job.download("out", "copy")
    job.download("out/*/a", "matched")
    job.download(".", "all")
    for path in (
        "best/latest",
        "copy/deep/a",
        "copy/out/deep/a",
        "matched/out/deep/a",
        "all/latest",
    ):
        assert Path(path).read_text() == "1\n"
    with pytest.raises(NotFound, match="Did you mean 'latest'"):
        job.download("lates")


def test_paths_are_as_the_job_saw_them_and_never_leave_the_target(pool, project, monkeypatch):
    project.write({".git/HEAD": "", "sub/x": ""})
    monkeypatch.chdir("sub")
    job = pool.run("echo a > here; echo b > ../above; printf c > \"$(printf 'odd\\377')\"")
    job.result()
    assert job.files() == ["../above", "here", "odd\udcff"]
    job.download(".", "to")
    assert sorted(map(str, Path("to").rglob("*"))) == [
        "to/_parent_",
        "to/_parent_/above",
        "to/here",
        "to/odd\udcff",
    ]


def test_a_download_is_not_led_astray_by_a_link_in_the_target(pool, tmp_path):
    job = pool.run("mkdir out; echo a > out/a")
    job.result()
    (tmp_path / "elsewhere").mkdir()
    Path("to").mkdir()
    Path("to/out").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InvalidInput, match="A link would lead"):
        job.download(".", "to")
    assert list((tmp_path / "elsewhere").iterdir()) == []


def test_a_failed_job_keeps_its_files_and_none_is_left_on_the_node(pool, shared):
    job = pool.run("mkdir -p locked/in; echo 1 > locked/in/partial; chmod 500 locked/in; exit 1")
    job.wait()
    assert job.files() == ["locked/in/partial"]
    until(
        lambda: all("locked" not in folders for _, folders, _ in os.walk(shared.first_worker.home))
    )


def test_save_replaces_its_last_upload_and_refuses_a_path_outside(pool, shared, tmp_path):
    def checkpoints():
        for text in ("one", "two", "three"):
            Path("checkpoint").write_text(text)
            current_job().save("checkpoint")
        current_job().save(tmp_path)

    job = pool.submit(checkpoints)
    with pytest.raises(JobFailed, match="outside the job's folder"):
        job.result()
    assert job.download("checkpoint").read_text() == "three"
    assert len(shared.redis.keys(f"jobyard:file:{job.id}*")) == 1


def test_two_workers_that_share_no_folder_train_digits_and_the_client_gets_the_model(cluster):
    import joblib
    from sklearn.datasets import load_digits

    shutil.copy(REPOSITORY / "examples/digits/train.py", ".")
    workers = [cluster.worker(queue) for queue in "ab"]
    jobs = [cluster.pool.options(queue=q).run(["python", "train.py"], {"epochs": 5}) for q in "ab"]
    assert all(job.result()["acc"] > 0.8 for job in jobs)
    assert [job.worker for job in jobs] == [worker.name for worker in workers]
    for worker in workers:
        worker.terminate()
        worker.wait()
        shutil.rmtree(worker.home)
    model = joblib.load(jobs[1].download("model.joblib"))
    assert model.score(*load_digits(return_X_y=True)) > 0.8


def test_a_file_store_takes_files_and_a_damaged_one_is_never_handed_over(cluster, tmp_path):
    cluster.worker(JOBYARD_FILES=f"file://{tmp_path}/store")
    job = cluster.pool.run("head -c 3000000 /dev/urandom > big; sha256sum big")
    job.result()
    assert hashlib.sha256(job.download("big").read_bytes()).hexdigest() in job.logs()
    assert cluster.redis.keys("jobyard:file:*") == []

    [stored] = (tmp_path / "store").glob("*/*/*big")
    stored.write_bytes(b"other")
    with pytest.raises(FileUnavailable, match="has changed"):
        job.download("big", "again")
    assert os.listdir() == ["big"]
    job.delete()
    assert list((tmp_path / "store").iterdir()) == []


def test_what_is_over_the_limit_of_redis_stays_on_the_node_and_the_job_says_where(cluster):
    worker = cluster.worker(JOBYARD_REDIS_FILES_LIMIT="1kB")
    job = cluster.pool.run("head -c 2000 /dev/zero > big; echo a > small")
    job.result()
    assert f"1 file stayed on the node, such as {worker.home}/kept/" in job.logs()
    shutil.rmtree(worker.home / "kept")
    assert job.download("small").read_text() == "a\n"
    with pytest.raises(FileUnavailable, match=r"It stayed there because .* JOBYARD_FILES"):
        job.download("big")


def test_near_the_memory_limit_bulk_writes_are_refused_and_jobs_still_end(cluster):
    from tasks_pkg import Pool, PoolFull

    cluster.worker()
    cluster.redis.config_set("maxmemory", "20mb")
    pool = Pool(cluster.url)
    with pytest.raises(PoolFull, match="too near its memory limit"):
        pool.submit(len, bytes(18_000_000))
    job = pool.run("head -c 18000000 /dev/zero > big")
    job.result()
    assert "stayed on the node" in job.logs()
    assert job.download("big").stat().st_size == 18_000_000


def test_output_folders_are_there_and_files_above_the_project_are_kept(pool, project):
    project.write({".gitignore": "ignored/", "ignored/old": "", "pyvenv.cfg": ""})
    Path("empty").mkdir()
    job = pool.run("mkdir ../../results; touch ignored/a empty/b ../../results/c")
    job.result()
    assert job.files() == ["../../results/c", "empty/b", "ignored/a"]
    assert job.download("../../results/c").exists()


def test_an_absolute_output_path_means_the_copy_whether_or_not_it_exists_yet(pool, project):
    def write(folder):
        folder.mkdir(exist_ok=True)
        (folder / "model").touch()

    job = pool.submit(write, project.root / "new")
    job.result()
    assert (job.files(), os.listdir()) == (["new/model"], [])


def test_a_file_that_cannot_be_read_costs_no_other_and_never_spoils_a_shutdown(cluster, gate):
    def work():
        Path("model").write_text("good")
        # A path too long to open stands in for a lack of permission, which root never has.
        for _ in range(25):
            os.makedirs("x" * 200, exist_ok=True)
            os.chdir("x" * 200)
        gate.wait()

    worker = cluster.worker()
    job = cluster.pool.submit(work)
    gate.reached()
    worker.terminate()
    worker.wait()
    assert (job.status, job.files()) == ("queued", ["model"])
    gate.open()
    cluster.worker()
    with pytest.raises(JobFailed, match="Its other files are kept"):
        job.result()
    assert job.download("model").read_text() == "good"


def test_save_counts_a_replaced_file_once_and_raises_when_it_cannot_keep_one(cluster):
    def checkpoints():
        for size in (600, 601, 602, 2000):
            Path("checkpoint").write_bytes(bytes(size))
            try:
                current_job().save("checkpoint")
            except FileUnavailable:
                Path("checkpoint").write_bytes(bytes(602))
                return size
        return None

    cluster.worker(JOBYARD_REDIS_FILES_LIMIT="1kB")
    job = cluster.pool.submit(checkpoints)
    assert job.result() == 2000
    assert "stayed on the node" not in job.logs()


def test_a_commit_that_is_repeated_after_the_lease_is_lost_keeps_its_files(cluster):
    from tasks_pkg.model.record import JobFile, Stored
    from tasks_pkg.store.attempts.writer import Superseded

    job = cluster.pool.run("true")
    writer = cluster.store.attempt(job.id)
    writer.claim(job.id, "id", "name", 0)
    committed, late = (JobFile(Stored(f"/{name}", 0, "")) for name in ("committed", "late"))
    writer.write_files({"a": committed})
    cluster.redis.hset("jobyard:round", "at", 2**40)
    cluster.store.maintenance.reap_leases()
    with pytest.raises(Superseded):
        writer.write_files({"a": committed, "b": late})
    trashed = []
    cluster.store.outputs.trash.empty(trashed.append)
    assert trashed == [late.content]


def test_a_new_time_for_a_file_never_costs_its_content(cluster):
    from tasks_pkg.model.record import JobFile, Stored
    from tasks_pkg.store.attempts.writer import Superseded

    job = cluster.pool.run("true")
    writer = cluster.store.attempt(job.id)
    writer.claim(job.id, "id", "name", 0)
    content = Stored("/model", 0, "")
    writer.write_files({"a": JobFile(content, mtime_ns=1)})
    writer.write_files({"a": JobFile(content, mtime_ns=2)}, reused=[content])
    cluster.redis.hset("jobyard:round", "at", 2**40)
    cluster.store.maintenance.reap_leases()
    with pytest.raises(Superseded):
        writer.write_files({"a": JobFile(content, mtime_ns=1)})
    with pytest.raises(Superseded):
        writer.write_files({"a": None, "b": JobFile(content)}, reused=[content])
    assert cluster.redis.smembers("jobyard:trash") == set()


def test_a_full_redis_still_lets_jobs_be_stopped_and_deleted(cluster):
    job = cluster.pool.run("true")
    cluster.redis.config_set("maxmemory", 1)
    job.stop().delete()
    cluster.redis.config_set("maxmemory", 0)
    assert cluster.pool.list_jobs() == []
