"""A resumed job finds its workspace as it left it."""

import os
import subprocess
import time
from pathlib import Path

import pytest

from tasks_pkg import Cause, current_job
from tests.support.inside import until

LOOK = """find ../.. -name __pycache__ -prune -o -printf '%y %m %T@ %l %P\\n' | sort
find ../.. -name __pycache__ -prune -o -type f -exec cksum {} + | sort"""
SHIPPED = ["kept", "edited", "deleted", "moved", "to-folder", "to-link", "locked", "code.py"]
SHIPPED += ["gone/a", "gone/deep/b", "to-file/a", "linked/a", "emptied/a", "remade/a", "runs/old"]
CHANGES = """
set -e
echo 9 > ckpt-9; echo 10 > ckpt-10; touch -d '2020-01-01 0:0:0.123456789' ckpt-9
mkdir -p checkpoint-500/empty checkpoint-1000 ../above; touch -d 2021-01-01 checkpoint-500
echo key > secret; chmod 600 secret; chmod 750 checkpoint-1000; chmod 444 locked
ln -s ckpt-10 latest; touch -h -d 2022-01-01 latest; ln -s "$(printf 'odd\\377')" dangling
echo more >> edited; mv moved runs/moved; echo new > runs/new; touch -d @0 epoch
rm -r deleted deleted.json gone emptied/a to-folder to-link to-file linked remade
mkdir to-folder remade; echo in > to-folder/a; echo file > to-file
ln -s kept to-link; ln -s runs linked
"""
CONFIGS = {"kept.json": {"a": 1}, "deleted.json": {"b": 2}}


def sh(line):
    return subprocess.check_output(line, shell=True).decode(errors="replace")


def change_and_look(gate, *, save=False, error=None):
    """Return how the workspace looked at the end of the first attempt, and in the second."""
    seen = gate.folder / "seen"
    if current_job().attempt > 1:
        return seen.read_text().splitlines(), sh(LOOK).splitlines()
    sh(CHANGES)
    seen.write_text(sh(LOOK))
    if save:
        current_job().save(os.path.abspath("../.."))
    if error:
        raise error
    return gate.wait()


@pytest.fixture
def shipped(project):
    project.write({name: f"# {name}" for name in SHIPPED})


def stop_and_resume(job, gate, times=1):
    gate.reached(times=times)
    assert job.stop().wait(30)
    return job.resume()


def move_to_another_node(cluster, worker, **settings):
    worker.terminate()
    worker.wait()
    return cluster.worker(**settings)


def test_after_a_stop_every_path_has_its_kind_content_mode_and_time(pool, shipped, gate):
    job = pool.options(configs=CONFIGS).submit(change_and_look, gate)
    left, found = stop_and_resume(job, gate).result(30)
    assert found == left


def test_so_it_has_after_running_out_of_memory(pool, shipped, gate):
    job = pool.options(configs=CONFIGS).submit(change_and_look, gate, error=MemoryError())
    left, found = job.result(30)
    assert found == left


def test_so_it_has_on_another_node_after_a_shutdown(cluster, shipped, gate, tmp_path):
    worker = cluster.worker(JOBYARD_FILES=tmp_path / "files")
    job = cluster.pool.options(configs=CONFIGS).submit(change_and_look, gate)
    gate.reached()
    move_to_another_node(cluster, worker)
    left, found = job.result(30)
    assert found == left


def test_so_has_all_that_was_saved_before_the_node_was_lost(cluster, shipped, gate):
    cluster.monitor(wait=False)
    worker = cluster.worker()
    job = cluster.pool.options(configs=CONFIGS).submit(change_and_look, gate, save=True)
    gate.reached()
    worker.kill()
    cluster.expire_lease(job, worker)
    cluster.worker()
    left, found = job.result(30)
    assert (found, job.attempts[0].cause) == (left, Cause.LOST)


def test_a_retry_after_an_error_finds_the_project_as_it_was_shipped(pool, shipped):
    line = "test $JOBYARD_ATTEMPT = 2 || { rm deleted; mkdir made; exit 1; }; ls -d deleted made*"
    job = pool.options(retries=1).run(line + " 2>/dev/null; true")
    job.result(30)
    assert job.logs().split()[-1:] == ["deleted"]


def test_what_one_attempt_left_outlasts_another_that_changes_only_attributes(pool, shipped, gate):
    def work():
        if current_job().attempt == 1:
            sh("rm deleted moved; mkdir empty brief; echo weights > model; touch a b c d")
        elif current_job().attempt == 2:
            sh("echo back > moved; rmdir brief; chmod 700 model a; touch -d 2020-01-01 model a")
            current_job().save("model")
        else:
            return sh(LOOK)
        (gate.folder / "seen").write_text(sh(LOOK))
        return gate.wait()

    job = stop_and_resume(stop_and_resume(pool.submit(work), gate), gate, times=2)
    assert job.result(30) == (gate.folder / "seen").read_text()
    assert job.files() == ["a", "b", "c", "d", "model", "moved"]
    assert job.download("model").read_text() == "weights\n"


@pytest.mark.parametrize("time_of", [os.path.getmtime, os.path.getctime])
def test_checkpoints_keep_their_order_and_come_after_shipped_files(pool, project, gate, time_of):
    def work():
        if current_job().attempt == 1:
            for step in range(1, 13):
                Path(f"ckpt-{step}").write_text("weights")
                os.utime(f"ckpt-{step}", ns=(0, time.time_ns()))
            gate.wait()
        return [path.name for path in sorted(sorted(Path().glob("ckpt-*")), key=time_of)]

    project.write({"ckpt-pretrained": ""})
    found = stop_and_resume(pool.submit(work), gate).result(30)
    assert found == ["ckpt-pretrained", *(f"ckpt-{step}" for step in range(1, 13))]


def test_a_new_checkpoint_is_the_newest_although_the_last_nodes_clock_was_ahead(cluster, gate):
    def work():
        if current_job().attempt == 1:
            sh("touch -d '1 hour' ckpt-9; touch -d '2 hours' ckpt-10")
        elif current_job().attempt == 2:
            sh("touch ckpt-11")
            current_job().save("ckpt-11")
        else:
            return sh("ls -tr ckpt-*").split()
        return gate.wait()

    cluster.monitor(wait=False)
    worker = cluster.worker()
    job = cluster.pool.submit(work)
    gate.reached()
    worker = move_to_another_node(cluster, worker)
    gate.reached(times=2)
    worker.kill()
    cluster.expire_lease(job, worker)
    cluster.worker()
    assert job.result(30) == ["ckpt-9", "ckpt-10", "ckpt-11"]


def test_a_job_that_runs_in_place_gets_back_only_what_is_missing(pool, gate):
    def work():
        if current_job().attempt == 1:
            sh("mkdir -p out/empty; touch -d 2020-01-01 out/lost out/there")
            current_job().save("out")
            sh("rm -r out/lost out/empty; touch -d 2021-01-01 out/there")
            gate.wait()
        return sh("find out -type f -printf '%f %TY\\n' -o -empty -print | sort").splitlines()

    job = stop_and_resume(pool.options(in_place=True).submit(work), gate)
    assert job.result(30) == ["lost 2020", "out/empty", "there 2021"]


def test_restoring_is_no_read_and_leaves_the_copy_fit_for_the_next_job(cluster, project, gate):
    def work():
        if current_job().attempt == 1:
            Path("out/model").write_text("weights")
            gate.wait()
        return os.getcwd()

    project.write({"out/old": "", "unread": ""})
    cached = cluster.pool.options(cache=True)
    worker = cluster.worker()
    job = cached.submit(work)
    gate.reached()
    move_to_another_node(cluster, worker)
    folder = job.result(30)
    until(lambda: not os.path.exists(f"{folder}/out/model"))
    assert cluster.pool.submit(os.getcwd).result(30) == folder
    project.write({"out/other": "", "unread": "edited"})
    assert cached.submit(work).result(30) == folder


def outgrow_the_store(gate, then):
    if current_job().attempt > 1:
        return {path.name: path.read_text()[:5] for path in Path().iterdir()}
    sh("echo 9 > step; echo saved > model")
    current_job().save(".")
    sh(f"echo 10 > step; yes last. | head -c 2000 > big; {then}")
    return gate.wait()


@pytest.mark.parametrize("then", ["mv big model", "rm model"])
def test_a_file_that_stays_on_its_node_does_not_cost_the_last_saved_state(cluster, gate, then):
    worker = cluster.worker(JOBYARD_REDIS_FILES_LIMIT="1kB")
    job = cluster.pool.submit(outgrow_the_store, gate, then)
    gate.reached()
    assert job.stop().wait(30)
    assert job.files() in (["model", "step"], ["big", "step"])
    assert job.download(".jobyard-last-saved/model", gate.folder).read_text() == "saved\n"
    move_to_another_node(cluster, worker)
    (worker.home / "kept").rename(worker.home / "out of reach")
    assert job.resume().result(30) == {"model": "saved", "step": "9\n"}
    assert "starts with the last saved version of 2 files" in job.logs()
    job.delete()
    assert cluster.redis.keys("jobyard:file:*") == []


def test_its_own_node_resumes_from_that_file_and_the_next_save_frees_the_old_state(cluster, gate):
    def work():
        found = outgrow_the_store(gate, "mv big model")
        Path("model").write_text("small")
        return found

    cluster.worker(JOBYARD_REDIS_FILES_LIMIT="1kB")
    job = stop_and_resume(cluster.pool.submit(work), gate)
    assert job.result(30) == {"model": "last.", "step": "10\n"}
    assert job.files() == ["model", "step"]
    assert len(cluster.redis.keys("jobyard:file:*")) == 2


def note_the_path(gate, error=None):
    """Return the working folders of the first attempt and of the second."""
    if current_job().attempt > 1:
        return Path("path").read_text(), os.getcwd()
    Path("path").write_text(os.getcwd())
    current_job().save("path")
    if error:
        raise error
    return gate.wait()


def test_the_path_is_the_same_while_another_job_runs_the_same_code(cluster, new_gate):
    cluster.worker(slots=2)
    own, others = new_gate(), new_gate()
    job = cluster.pool.submit(note_the_path, own)
    own.reached()
    assert job.stop().wait(30)
    cluster.pool.submit(note_the_path, others)
    others.reached()
    first, second = job.resume().result(30)
    assert first == second
    others.open()


def test_the_path_is_the_same_after_running_out_of_memory(pool, gate):
    first, second = pool.submit(note_the_path, gate, MemoryError()).result(30)
    assert first == second


def test_the_path_is_the_same_on_another_worker_after_the_first_was_killed(cluster, gate):
    cluster.monitor(wait=False)
    worker = cluster.worker()
    job = cluster.pool.submit(note_the_path, gate)
    gate.reached()
    cluster.worker(JOBYARD_HOME=worker.home)
    worker.kill()
    cluster.expire_lease(job, worker)
    first, second = job.result(30)
    assert first == second


def test_the_log_says_so_if_the_path_cannot_be_the_same(cluster, gate, tmp_path):
    worker = cluster.worker()
    job = cluster.pool.submit(note_the_path, gate)
    gate.reached()
    move_to_another_node(cluster, worker, JOBYARD_HOME=tmp_path / "elsewhere")
    first, second = job.result(30)
    assert first != second
    assert f"Its workspace has moved from {worker.home}" in job.logs()
