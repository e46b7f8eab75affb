"""A stop tells the program that saves, once, and leaves it what it needs meanwhile."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import Process
from pathlib import Path
from types import SimpleNamespace

import joblib
import pytest

from tasks_pkg import current_job
from tests.support.cluster import REPOSITORY
from tests.support.inside import held, until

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
print("saving" * int(os.environ.get("WORDS", 1)), flush=True)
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


def through_communicate():
    with subprocess.Popen(["python", "train.py"]) as child:
        child.communicate()


def through_a_pipe():
    with subprocess.Popen(["python", "train.py"], stdout=subprocess.PIPE) as child:
        for line in child.stdout:
            print(line)


def through_captured_output():
    subprocess.run(["python", "train.py"], stdout=subprocess.PIPE)


def through_threads():
    with ThreadPoolExecutor(1) as threads:
        list(threads.map(subprocess.run, [["python", "train.py"], ["rm", "checkpoint"]]))


def through_polling():
    child = subprocess.Popen(["timeout", "1h", "python", "train.py"])
    try:
        until(child.poll)
    finally:
        child.kill()


def through_joblib():
    joblib.Parallel(2)([joblib.delayed(exec)(TRAIN + "os._exit(0)", {})])


FUNCTIONS = [
    through_subprocess,
    through_os_system,
    through_communicate,
    through_a_pipe,
    through_captured_output,
    through_threads,
    through_polling,
    through_joblib,
]


@pytest.mark.parametrize("target", [*LINES, *FUNCTIONS])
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
    if "log.gz" in str(target):
        assert subprocess.check_output(["zcat", job.download("log.gz")]) == b"saving\n"


@pytest.mark.parametrize(
    "target", ["output=$(python train.py); rm checkpoint", through_captured_output, through_a_pipe]
)
def test_a_save_is_not_held_up_by_output_that_nothing_reads(pool, project, gate, target):
    project.write({"train.py": TRAIN})
    pool = pool.options(env={"GATE": gate.folder, "WORDS": 50_000})
    job = pool.run(target) if isinstance(target, str) else pool.submit(target)
    gate.reached("training")
    gate.open()
    assert job.stop(grace="1h").wait(45)
    assert job.download("checkpoint").read_text() == "whole"


def test_output_that_a_slow_program_reads_is_never_discarded(pool, project, gate):
    driver = """
from subprocess import PIPE, Popen
train = Popen(["python", "train.py"], stdout=PIPE)
slow = "import sys, time; sys.stdin.buffer.peek(); time.sleep(1); print(len(sys.stdin.read()))"
Popen(["python", "-c", slow], stdin=train.stdout).wait()
"""
    project.write({"train.py": TRAIN, "driver.py": driver})
    job = pool.options(env={"GATE": gate.folder, "WORDS": 50_000}).run("python driver.py")
    gate.reached("training")
    gate.open()
    assert job.stop(grace="1h").wait(45)
    assert "300001" in job.logs()


# Its save ends when its helper is told, which is late in the grace.
LATE = f"""
import os, signal, subprocess, sys
sys.path.append({str(REPOSITORY)!r})
from tests.support.inside import Gate

helper = subprocess.Popen(["sleep", "300"])
signal.signal(signal.SIGTERM, lambda *_: None)
Gate(os.environ["GATE"]).mark("training")
helper.wait()
print("saving", flush=True)
open("checkpoint", "w").write("whole")
"""
STEPS = "import os, subprocess; subprocess.run(['python', 'late.py']); os.remove('checkpoint')"


def through_a_launcher():
    subprocess.run("timeout 1h sh -c 'output=$(python late.py)' && rm checkpoint", shell=True)


@pytest.mark.parametrize(
    "target",
    [
        "timeout 1h python late.py && rm checkpoint",
        "output=$(python late.py); rm checkpoint",
        "python steps.py",
        "make",
        "bash -c 'trap : EXIT; timeout 1h python steps.py; rm checkpoint'",
        through_a_launcher,
    ],
)
def test_a_wrapper_goes_no_further_after_a_save_that_ends_late(pool, project, gate, target):
    makefile = "all:\n\tpython late.py\n\trm checkpoint\n"
    project.write({"late.py": LATE, "steps.py": STEPS, "Makefile": makefile})
    pool = pool.options(env={"GATE": gate.folder})
    job = pool.run(target) if isinstance(target, str) else pool.submit(target)
    gate.reached("training")
    assert job.stop(grace=6).wait(45)
    assert job.download("checkpoint").read_text() == "whole"


def test_a_command_that_does_not_save_does_not_hold_a_stop_up(pool, gate):
    def wait_in_a_thread():
        line = f"echo 1 > {gate.folder}/started; sleep 300"
        with ThreadPoolExecutor(1) as threads:
            threads.submit(subprocess.run, line, shell=True).result()

    job = pool.submit(wait_in_a_thread)
    gate.reached()
    assert job.stop(grace="1h").wait(45)


def test_a_finally_block_saves_with_the_functions_helpers(pool, gate):
    def train():
        helper = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        try:
            gate.wait()
        finally:
            Path("saved").write_bytes(helper.communicate(b"whole")[0])

    job = pool.submit(train)
    gate.reached()
    assert job.stop(grace="1h").wait(45)
    assert job.download("saved").read_text() == "whole"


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
        trainer = SimpleNamespace()
        with ProcessPoolExecutor(2) as trainer.executor:
            list(trainer.executor.map(held, [gate] * 4))

    job = pool.submit(parent)
    gate.reached(times=2)
    assert job.stop(grace="1h").wait(45)


def test_a_child_that_blocks_the_signal_and_then_ignores_it_is_not_awaited(pool, gate):
    def helper():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        gate.mark("blocking")
        until(signal.sigpending)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        gate.wait()

    def parent():
        child = Process(target=helper)
        child.start()
        try:
            gate.wait()
        finally:
            child.kill()

    job = pool.submit(parent)
    gate.reached("blocking")
    gate.reached()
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
