"""The options `sync`, `outputs` and `resume_args`."""

import os
import time
from pathlib import Path

import pytest

from tasks_pkg import InvalidInput, current_job
from tests.support.inside import until

TRAIN = """
import argparse, os, pathlib, time
parser = argparse.ArgumentParser()
parser.add_argument("--resume")
parser.add_argument("--gate")
args = parser.parse_args()
start = int(pathlib.Path(args.resume).read_text()) + 1 if args.resume else 0
print("start", start)
for epoch in range(start, 12):
    pathlib.Path(f"ckpt-{epoch}.pt").write_text(str(epoch))
    time.sleep(0.01)
    if epoch == 10:
        pathlib.Path(args.gate, "started").write_text("1")
        time.sleep(600)
"""
RESUME = ["--resume", "{latest:ckpt-*.pt}"]


@pytest.fixture
def syncing(pool):
    return pool.options(sync="out", sync_every=0.1)


def text_of(job, name, folder):
    return job.download(name, folder).read_text()


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def test_a_file_is_synced_only_once_it_is_closed(syncing, gate, new_gate):
    closed = new_gate()

    def train():
        write("out/model.pt", "old")
        write("not-synced", "")
        gate.reached("synced")
        with open("out/model.pt", "w") as file, open("out/train.log", "w") as log:
            print("half", end="", file=file, flush=True)
            print("whole line\nhalf a li", end="", file=log, flush=True)
            write("out/first", "")
            gate.reached("first")
            write("out/second", "")
            gate.wait()
            file.write(" and the rest")
        closed.wait()

    job = syncing.submit(train)
    until(job.files)
    gate.mark("synced")
    until(lambda: "out/first" in job.files())
    gate.mark("first")
    until(lambda: "out/second" in job.files())
    assert job.files() == ["out/first", "out/model.pt", "out/second", "out/train.log"]
    assert text_of(job, "out/model.pt", gate.folder) == "old"
    assert text_of(job, "out/train.log", gate.folder) == "whole line\n"
    gate.open()
    until(lambda: text_of(job, "out/model.pt", gate.folder) == "half and the rest")
    closed.open()
    job.result(60)


def test_a_file_that_is_always_being_rewritten_is_only_ever_fetched_whole(syncing, gate):
    def train():
        os.mkdir("out")
        for number in range(10**6):
            if gate.marks("open"):
                return
            with open("out/last.pt", "w") as file:
                for _ in range(2):
                    print(f"{number:9}" * 1000, file=file, flush=True)
                    time.sleep(0.02)
            time.sleep(0.1)

    job = syncing.submit(train)
    until(job.files)
    versions = set()

    def has_seen_three():
        words = text_of(job, "out/last.pt", gate.folder).split()
        assert words == [words[0]] * 2000
        versions.add(words[0])
        return len(versions) == 3

    until(has_seen_three)
    gate.open()
    job.result(60)


def test_checkpoints_that_replace_each_other_quickly_are_synced_too(syncing, gate):
    def train():
        write("out/epoch=0.ckpt", "weights")
        for epoch in range(1, 10**6):
            if gate.marks("open"):
                return
            time.sleep(0.3)
            write(f"out/epoch={epoch}.ckpt", "weights")
            os.remove(f"out/epoch={epoch - 1}.ckpt")

    job = syncing.submit(train)
    first, *_ = until(job.files)
    until(lambda: (files := job.files()) and first not in files)
    gate.open()
    job.result(60)


def test_a_deleted_checkpoint_goes_only_when_its_successor_is_stored(syncing, gate):
    def train():
        write("out/1.pt", "1")
        gate.reached("synced")
        os.remove("out/1.pt")
        with open("out/2.pt", "w"):
            write("out/history.json", "")
            gate.reached("seen")
        gate.wait()

    job = syncing.submit(train)
    until(job.files)
    gate.mark("synced")
    until(lambda: "out/history.json" in job.files())
    assert job.files() == ["out/1.pt", "out/history.json"]
    gate.mark("seen")
    until(lambda: job.files() == ["out/2.pt", "out/history.json"])
    gate.open()
    job.result(60)


@pytest.mark.parametrize("how", ["stop", "shutdown", "loss"])
def test_an_unchanged_script_goes_on_from_its_newest_checkpoint(cluster, project, gate, how):
    project.write({"train.py": TRAIN})
    cluster.monitor()
    worker = cluster.worker()
    pool = cluster.pool.options(resume_args=RESUME, sync_every=0.1 if how == "loss" else "1h")
    job = pool.run(["python", "train.py"], {"gate": gate.folder})
    gate.reached()
    if how == "stop":
        assert job.stop().wait(60)
        job.resume()
    elif how == "shutdown":
        worker.terminate()
        worker.wait()
    else:
        until(lambda: "ckpt-10.pt" in job.files())
        worker.kill()
        worker.wait()
        cluster.expire_lease(job, worker)
    cluster.worker()
    job.result(60)
    assert job.logs(attempt=1).startswith("start 0\n")
    assert "ckpt-10.pt\nstart 11\n" in job.logs()


def stopped_and_resumed(pool, gate, first_attempt, then='echo "got $*"', **options):
    """Run shell code, stop it there, and return the job once its second attempt has run."""
    wait = f"echo 1 > {gate.folder}/started; exec sleep 600"
    line = f'if [ $JOBYARD_ATTEMPT = 1 ]; then {first_attempt}; {wait}; fi; : "$@"; {then}'
    job = pool.options(**options).run(line)
    gate.reached()
    assert job.stop().wait(60)
    job.resume().result(60)
    return job


def test_a_checkpoint_that_a_stop_cuts_short_is_not_resumed_from(pool, gate):
    first = "echo whole > 1.pt; sleep 0.05; exec 3> 2.pt; echo half >&3"
    job = stopped_and_resumed(pool, gate, first, 'cat "$1"', resume_args="{latest:*.pt}")
    assert job.logs().endswith("\nwhole\n")
    assert "It was ended as it wrote 2.pt" in job.logs(attempt=1)


SAVE = """
import os, signal, sys, time
from pathlib import Path
handler, gate, deletes = sys.argv[1:4]
if sys.argv[4:]:
    sys.exit(print(Path(sys.argv[4]).read_text()))
told = []
handlers = {"exits": lambda *_: sys.exit(143), "finishes": lambda *_: told.append(1)}
signal.signal(signal.SIGTERM, handlers.get(handler, signal.SIG_DFL))
Path("ckpt-1").write_text("first whole")
while not os.path.exists(f"{gate}/open"):
    time.sleep(0.02)
if deletes == "yes":
    os.remove("ckpt-1")
with open("ckpt-2", "w") as file:
    print("later", end="", file=file, flush=True)
    Path(gate, "started").write_text("1")
    while not told:
        time.sleep(0.02)
    file.write(" whole")
"""


@pytest.mark.parametrize("deletes", ["yes", "no"])
@pytest.mark.parametrize(
    ("handler", "loaded"),
    [("none", "first whole"), ("exits", "first whole"), ("finishes", "later whole")],
)
def test_a_stop_in_the_middle_of_a_save_leaves_the_newest_whole_checkpoint(
    pool, project, gate, handler, deletes, loaded
):
    project.write({"train.py": SAVE})
    pool = pool.options(resume_args="{latest:ckpt-*}", sync_every=0.1)
    job = pool.run(["python", "train.py", handler, gate.folder, deletes])
    until(job.files)
    gate.open()
    gate.reached()
    assert job.stop().wait(60)
    job.resume().result(60)
    assert job.logs().endswith(f"\n{loaded}\n")


@pytest.mark.parametrize(
    ("pattern", "synced", "then"),
    [
        ("*.pt", "echo whole > 1.pt", "rm 1.pt"),
        ("last", "echo whole > model; ln -s model last", "exec 3> model; echo half >&3"),
        (
            "s-*",
            "mkdir s-1; echo whole > s-1/a; : > s-1/b",
            "rm -r s-1; mkdir s-2; echo half > s-2/a",
        ),
        ("out", "mkdir out; echo whole > out/a; exec 3> out/log.txt", "true"),
    ],
    ids=["deleted first", "behind a link", "between two files", "beside an open log"],
)
def test_a_synced_checkpoint_outlasts_a_stop(pool, gate, pattern, synced, then):
    first = f"{synced}; {gate.until_open}; {then}; echo 1 > {gate.folder}/started; exec sleep 600"
    line = f'if [ $JOBYARD_ATTEMPT = 1 ]; then {first}; fi; cat $(find -L "$@" -type f)'
    job = pool.options(resume_args=f"{{latest:{pattern}}}", sync_every=0.1).run(line)
    until(lambda: set(job.files()) - {"out/log.txt"})
    gate.open()
    gate.reached()
    assert job.stop().wait(60)
    job.resume().result(60)
    assert job.logs().endswith("\nwhole\n")


def test_a_checkpoint_is_not_dropped_for_a_sibling_while_its_successor_cannot_be_stored(
    cluster, gate
):
    def train():
        write("out/ckpt-1.pt", "small")
        gate.reached("synced")
        write("out/ckpt-2.pt", "x" * 2_000_000)
        os.remove("out/ckpt-1.pt")
        write("out/rng.pt", "")
        gate.reached("seen")
        write("out/later", "")
        gate.wait()

    cluster.worker(JOBYARD_REDIS_FILES_LIMIT="1MB")
    job = cluster.pool.options(sync="out", sync_every=0.1).submit(train)
    until(job.files)
    gate.mark("synced")
    until(lambda: "out/rng.pt" in job.files())
    gate.mark("seen")
    until(lambda: "out/later" in job.files())
    assert "out/ckpt-1.pt" in job.files()
    assert job.stop(grace=0).wait(60)


def test_a_journal_that_is_always_open_is_kept_after_a_stop(pool, gate):
    first = "exec 3> history.dat; echo row >&3"
    job = stopped_and_resumed(pool, gate, first, "cat history.dat", sync="*")
    assert job.logs() == "row\n"


def test_a_link_is_synced_and_kept_with_what_it_leads_to(pool, gate):
    def train():
        write("epoch1.bin", "weights")
        write("other", "")
        os.symlink("epoch1.bin", "last.ckpt")
        gate.wait()

    job = pool.options(sync="last.ckpt", outputs="last.ckpt", sync_every=0.1).submit(train)
    until(job.files)
    assert text_of(job, "last.ckpt", gate.folder) == "weights"
    gate.open()
    job.result(60)
    assert job.files() == ["epoch1.bin", "last.ckpt"]


def test_a_folder_of_shards_is_first_seen_whole(pool, gate):
    def train():
        for shard in range(16):
            write("step-1/partial", "x" * 100)
            time.sleep(0.05)
            os.rename("step-1/partial", f"step-1/shard-{shard}")
        gate.wait()

    job = pool.options(resume_args="{latest:step-*}", sync_every=0.1).submit(train)
    assert len(until(job.files)) == 16
    gate.open()
    job.result(60)


def test_in_place_the_last_version_is_synced_when_an_attempt_ends(pool, gate):
    options = {"in_place": True, "resume_args": "{latest:*.pt}", "sync_every": "1h"}
    job = stopped_and_resumed(pool, gate, "echo 1 > a.pt", 'cat "$1"; echo 2 > a.pt', **options)
    assert job.logs().endswith("/a.pt\n1\n")
    assert text_of(job, "a.pt", gate.folder) == "2\n"


def test_the_newest_whole_folder_is_the_checkpoint(pool, gate):
    first = (
        "for n in 500 1000; do mkdir -p out/step-$n; touch out/step-$n/model out/step-$n/state; "
        "sleep 0.05; done; mkdir out/step-1500; touch out/step-1500/model"
    )
    job = stopped_and_resumed(pool, gate, first, resume_args=["--from={latest:out/step-*}"])
    assert job.logs().endswith("/out/step-1000\n")
    assert "got --from=/" in job.logs()


def test_with_no_checkpoint_it_gets_no_words_and_says_so(pool, gate):
    job = stopped_and_resumed(pool, gate, "touch other", resume_args=RESUME)
    assert job.logs() == (
        "jobyard: It starts from the beginning, because no kept file matches ckpt-*.pt.\ngot \n"
    )


def test_a_script_that_is_not_told_of_its_checkpoint_is_not_left_to_restart_in_silence(pool, gate):
    job = stopped_and_resumed(pool, gate, "touch last.ckpt")
    assert "such as last.ckpt" in job.logs()
    assert "resume_args" in job.logs()


def test_a_retry_after_an_error_starts_afresh(pool):
    line = '[ $JOBYARD_ATTEMPT = 2 ] || { touch ckpt-1.pt; exit 1; }; echo "got $@"'
    job = pool.options(retries=1, resume_args=RESUME).run(line)
    job.result(60)
    assert job.logs().endswith("because its last attempt failed.\ngot \n")
    assert "deletes this one's files, such as ckpt-1.pt" in job.logs(attempt=1)


def test_only_outputs_are_kept_once_the_job_has_no_need_to_resume(pool, gate):
    first = "mkdir -p a/b data; touch a/b/model.pt a/tmp.pt data/rows ckpt"
    then = "ls ckpt a/b/model.pt && ! ls data/rows"
    options = {"outputs": ["*.pt", "!tmp*", "plots/"], "sync": "ckpt"}
    job = stopped_and_resumed(pool, gate, first, then, **options)
    assert job.files() == ["a/b/model.pt"]
    assert "No file matches plots/ of its outputs" in job.why()


def test_a_job_with_other_outputs_is_no_hit(pool):
    pool = pool.options(cache=True)
    pool.options(outputs="a").run("touch a b").result(60)
    assert pool.options(outputs="a", sync="b").run("touch a b").cached
    everything = pool.run("touch a b")
    everything.result(60)
    assert everything.files() == ["a", "b"]


def test_a_sync_that_cannot_be_stored_is_noted_and_harms_no_job(cluster, gate):
    def train():
        write("out/large", "x" * 2_000_000)
        gate.wait()
        os.remove("out/large")
        return current_job().attempt

    cluster.worker(JOBYARD_REDIS_FILES_LIMIT="1MB")
    job = cluster.pool.options(sync="out", sync_every=0.1).submit(train)
    until(lambda: "could not be synced" in job.logs())
    gate.open()
    assert job.result(60) == 1


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"sync": "/tmp/*.pt"}, "is absolute"),
        ({"outputs": "!"}, "not a pattern"),
        ({"sync_every": 0}, "no time at all"),
        ({"resume_args": "--resume {latest:*.pt}"}, "each word by itself"),
        ({"resume_args": ["{lastest:*.pt}"]}, "Write {latest:PATTERN}"),
        ({"resume_args": ["{latest}"]}, "Write {latest:PATTERN}"),
    ],
)
def test_a_wrong_option_is_refused(pool, options, said):
    with pytest.raises(InvalidInput, match=said):
        pool.options(**options)
