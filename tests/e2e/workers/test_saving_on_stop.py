"""A stop tells the program that saves, once, and leaves it what it needs meanwhile."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import Process
from pathlib import Path

import pytest

from tasks_pkg import current_job
from tests.support.cluster import REPOSITORY
from tests.support.inside import held

# It saves through a helper that any signal ends, and only once the test has let it.
TRAIN = f"""
import os, signal, subprocess, sys, time
sys.path.append({str(REPOSITORY)!r})
from tests.support.inside import Gate

gate = Gate(os.environ["GATE"])
helper = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
signal.signal(signal.SIGTERM, lambda *_: gate.mark("told"))
gate.mark("training")
gate.reached("told")
gate.reached("open")
print("saving")
open("checkpoint", "wb").write(helper.communicate(b"whole")[0])
"""

LINES = [
    "python train.py",
    "python train.py && rm checkpoint",
    "python train.py 2>&1 | tee log | gzip > log.gz",
    "output=$(python train.py); rm checkpoint",
    "timeout 1h python train.py",
    "make",
    "echo train.py | xargs python",
    "bash -c 'trap \"rm -f checkpoint.partial\" EXIT; python train.py; rm checkpoint'",
    "trap 'kill $pid; exit' TERM; python train.py & pid=$!; wait",
    "trap exit TERM; python train.py; rm checkpoint",
    "trap '' TERM; python train.py",
    "(python train.py &); sleep 300",
    'python -c \'import subprocess; subprocess.run(["python", "train.py"], capture_output=True)\'',
]


def through_subprocess():
    subprocess.run("python train.py; rm checkpoint", shell=True)


def through_os_system():
    os.system("python train.py")


@pytest.mark.parametrize("target", [*LINES, through_subprocess, through_os_system])
def test_the_program_is_told_once_and_saves_with_its_helpers(pool, shared, project, gate, target):
    project.write({"train.py": TRAIN, "Makefile": "all:\n\tpython train.py\n"})
    pool = pool.options(env={"GATE": gate.folder})
    job = pool.run(target) if isinstance(target, str) else pool.submit(target)
    gate.reached("training")
    job.stop(grace="1h")
    gate.reached("told")
    shared.await_heartbeats(shared.first_worker, 1)
    gate.open()
    assert job.wait(45)
    assert job.download("checkpoint").read_text() == "whole"
    assert len(gate.marks("told")) == 1
    if "log.gz" in job.files():
        assert subprocess.check_output(["zcat", job.download("log.gz")]) == b"saving\n"


def test_a_shells_trap_saves_with_what_runs_in_the_background(pool, gate):
    line = (
        "sleep 300 & helper=$!; "
        "trap 'sleep 0.2; grep State /proc/$helper/status > checkpoint; exit' TERM; "
        f"until grep -q sleep /proc/$helper/comm; do :; done; echo 1 > {gate.folder}/started; wait"
    )
    job = pool.run(line)
    gate.reached()
    assert job.stop(grace="1h").wait(45)
    assert "sleeping" in job.download("checkpoint").read_text()


def test_a_callback_saves_with_the_functions_helpers(pool, gate):
    def train():
        helper = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        current_job().on_stop(lambda: Path("saved").write_bytes(helper.communicate(b"whole")[0]))
        gate.wait()

    job = pool.submit(train)
    gate.reached()
    assert job.stop(grace="1h").wait(45)
    assert job.download("saved").read_text() == "whole"


def save_on_sigterm(gate):
    def save(*_):
        Path("checkpoint").write_text("whole")
        sys.exit()

    signal.signal(signal.SIGTERM, save)
    gate.wait()


def ignore(*_):
    pass


@pytest.mark.parametrize("handler", [signal.SIG_IGN, ignore])
def test_a_child_saves_under_a_parent_that_does_nothing_about_the_stop(pool, gate, handler):
    def parent():
        signal.signal(signal.SIGTERM, handler)
        child = Process(target=save_on_sigterm, args=[gate])
        child.start()
        child.join()

    job = pool.submit(parent)
    gate.reached()
    assert job.stop(grace=9).wait(45)
    assert job.download("checkpoint").read_text() == "whole"


def test_a_function_that_has_unwound_tells_the_children_that_it_would_wait_for(pool, gate):
    def parent():
        child = Process(target=save_on_sigterm, args=[gate])
        child.start()
        child.join()

    job = pool.submit(parent)
    gate.reached()
    assert job.stop(grace="1h").wait(45)
    assert job.download("checkpoint").read_text() == "whole"


def test_a_process_pool_does_not_hold_a_stop_up(pool, gate):
    def parent():
        with ProcessPoolExecutor(2) as executor:
            list(executor.map(held, [gate] * 4))

    job = pool.submit(parent)
    gate.reached(times=2)
    assert job.stop(grace="1h").wait(45)


def test_a_file_that_the_kill_cuts_short_is_named(pool, gate):
    def slow_save():
        signal.signal(signal.SIGTERM, ignore)
        with open("checkpoint", "w"), open(__file__):
            gate.wait()

    job = pool.submit(slow_save)
    gate.reached()
    assert job.stop(grace=0.1).wait(45)
    assert "files open for writing, which may be incomplete: checkpoint.\n" in job.logs()
