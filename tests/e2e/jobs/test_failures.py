"""The reason for a failure is the real error, and its cause says whether memory ran out."""

import shlex
import subprocess
import sys

import pytest

from tasks_pkg import Cause
from tests.support.inside import until

CUDA = "RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB"
SURVIVED = f"""
import sys, traceback
try:
    raise {CUDA.replace(": ", "('")}')
except RuntimeError:
    traceback.print_exc()
print("going on with a smaller batch", file=sys.stderr)
"""
CAUGHT = """
import logging, subprocess, sys
try:
    bytearray(10**15)
except MemoryError:
    logging.exception("too large")
"""
# It waits until its stderr has been read, so that its last line is last in the log.
THEN_EXITS = """
    import fcntl, termios
    while any(fcntl.ioctl(2, termios.FIONREAD, bytes(4))):
        pass
    print("cleaning up")
    sys.exit(1)
"""
IN_A_GROUP = """
import asyncio
async def fail():
    {}
async def main():
    async with asyncio.TaskGroup() as group:
        group.create_task(fail())
asyncio.run(main())
"""
IN_A_CHILD = """
import multiprocessing
child = multiprocessing.get_context("fork").Process(target=bytearray, args=[10**15])
child.start()
child.join()
raise ConnectionResetError(104, "Connection reset by peer")
"""
# It wraps the message, as Rich does.
OWN_HOOK = """
import sys
sys.excepthook = lambda *_: sys.stderr.write("ValueError: a\\nlong text\\n")
"""
RUNS_OUT = "python -c 'bytearray(10**15)'"


def python(source):
    return f"python -c {shlex.quote(source)}"


def prints(*lines):
    return f"printf '%s\\n' {shlex.join(lines)} >&2; exit 1"


def first_attempt(job):
    until(lambda: job.attempts and job.attempts[0].ended)
    return job.attempts[0]


@pytest.mark.parametrize(
    ("line", "memory", "quoted"),
    [
        (prints(CUDA, "wandb: Find logs at: wandb/run"), "GPU memory", CUDA),
        ("echo 'CUDA error: out of memory'; exit 1", "GPU memory", "code 1"),
        (
            prints("Error: cannot allocate vector of size 7 Gb", "Execution halted"),
            "memory",
            "7 Gb",
        ),
        (prints("terminate called", "  what():  std::bad_alloc"), "memory", "bad_alloc"),
        (prints("java.lang.OutOfMemoryError: Java heap space", "\tat Main"), "memory", "heap"),
        (python("bytearray(10**15)") + " 2> errors.log", "memory", "code 1"),
        (python("bytearray(10**15)") + " || { echo failed >&2; exit 3; }", "memory", "MemoryError"),
        (python("class Full(MemoryError): pass\nraise Full"), "memory", "Full"),
        (python("raise ValueError('x') from MemoryError()"), "memory", "ValueError: x"),
        (python(CAUGHT + THEN_EXITS), "memory", "MemoryError"),
        (python(f"raise RuntimeError('In step 3\\n{CUDA[14:]}')"), "GPU memory", "3 CUDA out"),
        (python(IN_A_GROUP.format("bytearray(10**15)")), "memory", "1: MemoryError"),
        (RUNS_OUT + "; echo 'INFO: upload done' >&2; exit 1", "memory", "MemoryError"),
        (RUNS_OUT + "; echo 'INFO: no file to upload' >&2; exit 1", "memory", "MemoryError"),
        (RUNS_OUT + "; echo 'Error on line 1' >&2; exit 1", "memory", "MemoryError"),
        (RUNS_OUT + "; echo 'ERROR: it did not finish' >&2; exit 1", "memory", "MemoryError"),
        (python(CAUGHT + "sys.exit('INFO:root:closing')"), "memory", "MemoryError"),
        (python(IN_A_CHILD), "memory", "1: MemoryError"),
        (python(f"import subprocess as s; s.check_call({RUNS_OUT!r}, shell=1)"), "memory", "1: M"),
    ],
)
def test_a_lack_of_memory_is_recognized(pool, line, memory, quoted):
    attempt = first_attempt(pool.run(line))
    assert attempt.cause == Cause.OUT_OF_MEMORY
    assert attempt.detail.startswith(f"It ran out of {memory}.")
    assert quoted in attempt.detail


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (python(SURVIVED + "raise KeyError('lr')"), "KeyError: 'lr'"),
        (python(SURVIVED + "sys.exit('no data')"), "no data"),
        (
            python("bytearray(10**15)") + "; " + python("1 / 0"),
            "ZeroDivisionError: division by zero",
        ),
        (python("raise ValueError('first\\nsecond')"), "ValueError: first second"),
        (python("class Diverged(Exception): pass\nraise Diverged('nan')"), "Diverged: nan"),
        (
            python("class A:\n def __del__(self): 1 / 0\na = A()\nraise KeyError(1)"),
            "KeyError: 1",
        ),
        (python("[][0]") + "; ls nothing 2>&-; echo gave up >&2; exit 1", "gave up (after Index"),
        (
            python("import subprocess; subprocess.check_call(['python', '-c', '{}[1]'])"),
            "KeyError: 1",
        ),
        (python("{}['lr']") + " > log 2>&1", "KeyError: 'lr'"),
        (python("import apex") + " 2>&-; echo low accuracy >&2; exit 1", "low accuracy"),
        (python(OWN_HOOK + "raise ValueError('a long text')"), "ValueError: a long text"),
        (prints("grpc.RpcError: RESOURCE_EXHAUSTED: Quota exceeded"), "grpc.RpcError"),
        (prints("usage: train", "train: error: no such flag"), "train: error: no such flag"),
        (prints("main.c:3: error: bad type", "make: *** [all] Error 1"), "main.c:3: error"),
        (
            python(CAUGHT + "raise ConnectionResetError(104, 'Connection reset by peer')"),
            "ConnectionResetError",
        ),
        (python(CAUGHT + "subprocess.check_call('false')"), "subprocess.CalledProcessError"),
        (python(CAUGHT + "    subprocess.check_call('false')"), "subprocess.CalledProcessError"),
        (RUNS_OUT + " || cp missing out", "cp: cannot stat"),
        (RUNS_OUT + " || cp missing out 2>&1", "cp: cannot stat"),
        (RUNS_OUT + " 2> errors.log || cp missing out", "cp: cannot stat"),
        (RUNS_OUT + " || " + python("exit('no data')"), "no data (after MemoryError)"),
        (python("assert 0, 'expected MemoryError to be raised'"), "AssertionError"),
        (python("raise ValueError('cannot retry on MemoryError')"), "ValueError"),
        (python("raise ValueError('no line matches CUDA out of memory')"), "ValueError"),
        (python("raise KeyError('CUDA out of memory')"), "KeyError"),
        (python(IN_A_GROUP.format("raise KeyError('lr')")), "KeyError: 'lr'"),
    ],
)
def test_the_reason_is_the_error_that_ended_the_job(pool, line, reason):
    attempt = first_attempt(pool.run(line))
    assert attempt.cause == Cause.EXIT_CODE
    assert attempt.detail.startswith(f"It exited with code 1: {reason}")


def test_a_function_gives_the_error_of_the_command_that_it_ran(pool):
    job = pool.submit(subprocess.check_call, [sys.executable, "-c", "{}['lr']"])
    assert first_attempt(job).detail.startswith("KeyError: 'lr' (reported as CalledProcessError")


@pytest.mark.parametrize(
    ("source", "cause", "reason"),
    [
        (CAUGHT + "subprocess.check_call('false')", Cause.EXCEPTION, "CalledProcessError"),
        (CAUGHT + THEN_EXITS, Cause.OUT_OF_MEMORY, "It ran out"),
        (IN_A_GROUP.format("raise KeyError('lr')"), Cause.EXCEPTION, "KeyError: 'lr' (reported"),
    ],
)
def test_a_functions_errors_are_judged_as_a_commands_are(pool, source, cause, reason):
    attempt = first_attempt(pool.submit(exec, source, {}))
    assert attempt.cause == cause
    assert attempt.detail.startswith(reason)
