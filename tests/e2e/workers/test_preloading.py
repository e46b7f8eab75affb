import os
import random
import sys
from pathlib import Path

import psutil
import pytest

from tasks_pkg import InvalidInput, current_job
from tests.support.inside import echo, until


def with_numpy():
    def job(threads=None):
        was_there = "numpy.random" in sys.modules
        if threads:
            os.environ["OPENBLAS_NUM_THREADS"] = threads
        import numpy.random
        import threadpoolctl

        return {
            "preloaded": was_there,
            "draws": (numpy.random.random(), random.random()),
            "threads": threadpoolctl.threadpool_info()[0]["num_threads"],
            "hugepages": numpy._core.multiarray._get_madvise_hugepage(),
        }

    return job


def results(pool, function, count=3, **kwargs):
    return [pool.submit(function, **kwargs).result() for _ in range(count)]


@pytest.fixture(autouse=True)
def _own_snapshot(project, request):
    project.write({"name": request.node.name})


def test_what_a_function_imports_is_preloaded_from_its_second_job_with_fresh_randomness(pool):
    seen = results(pool, with_numpy(), 4)
    assert [result["preloaded"] for result in seen] == [False, True, True, True]
    assert len({draw for result in seen for draw in result["draws"]}) == 8
    assert not any(
        result["preloaded"] for result in results(pool.options(preload=False), with_numpy())
    )


def test_forks_honour_what_a_package_reads_as_it_is_imported(pool):
    named = pool.options(preload="numpy.random")
    for options, name, value in [
        ({"env": {"NUMPY_MADVISE_HUGEPAGE": 0}}, "hugepages", False),
        ({"env": {"NUMPY_MADVISE_HUGEPAGE": 1}}, "hugepages", True),
        ({"cpus": 1}, "threads", 1),
        ({"env": {"OPENBLAS_NUM_THREADS": 2}}, "threads", min(2, len(os.sched_getaffinity(0)))),
    ]:
        seen = named.options(**options).submit(with_numpy()).result()
        assert (seen["preloaded"], seen[name]) == (True, value)


def test_a_function_that_sets_its_own_threads_gets_no_preloading(pool):
    seen = results(pool, with_numpy(), threads="1")
    assert [(result["preloaded"], result["threads"]) for result in seen] == [(False, 1)] * 3


@pytest.fixture
def site(tmp_path):
    """A folder of installed packages, and the option that puts it on a job's path."""
    folder = tmp_path / "site-packages"
    folder.mkdir()
    return folder, {"PYTHONPATH": folder}


def test_forks_see_their_own_gpus_and_idle_fork_servers_are_bounded(cluster, site):
    (site[0] / "visible.py").write_text("import os; SEEN = os.environ['CUDA_VISIBLE_DEVICES']")
    worker = cluster.worker(JOBYARD_GPUS="0:8GB,1:8GB,2:8GB")
    pool = cluster.pool.options(preload="visible", env=site[1])
    for device, seen in [(0, "0"), (1, "1"), (2, "2"), ("cpu", ""), (0, "0")]:
        assert (
            pool.options(device=device).submit(lambda: sys.modules["visible"].SEEN).result() == seen
        )
    until(lambda: len(psutil.Process(worker.pid).children()) == 3)


def test_a_fork_server_that_holds_over_a_tenth_of_the_nodes_memory_is_not_kept(cluster, site):
    (site[0] / "heavy.py").write_text("DATA = b'x' * 60_000_000")
    worker = cluster.worker(JOBYARD_MEMORY="500MB")
    pool = cluster.pool.options(preload="heavy", env=site[1])
    assert pool.submit(lambda: len(sys.modules["heavy"].DATA)).result() == 60_000_000
    until(lambda: not psutil.Process(worker.pid).children())


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import nowhere", "ModuleNotFoundError"),
        ("import os; os._exit(1)", "ended the process"),
        ("import threading; threading.Timer(99, int).start()", "starts a thread"),
        ("import sys; sys.path.append({root!r}); import own", "own, which is not an installed"),
        ("import tasks_pkg; tasks_pkg.current_job()", "calls current_job()"),
        ("import statistics", "has a module statistics of its own"),
    ],
)
def test_what_cannot_be_preloaded_is_left_to_the_job(
    pool, project, site, monkeypatch, source, words
):
    project.write({"own.py": "", "statistics.py": ""})
    monkeypatch.syspath_prepend(project.root)
    (site[0] / "odd.py").write_text(source.format(root=str(project.root)))
    job = pool.options(preload="odd", env=site[1]).submit(lambda: "odd" in sys.modules)
    assert job.result() is False
    assert words in job.logs()


def test_a_module_that_comes_to_hide_a_preloaded_one_is_a_miss(pool, project, monkeypatch):
    monkeypatch.syspath_prepend(project.root)
    cached = pool.options(cache=True, preload="colorsys")

    def origin():
        import colorsys

        return getattr(colorsys, "WHOSE", "python's")

    assert cached.submit(origin).result() == "python's"
    project.write({"colorsys.py": "WHOSE = 'ours'"})
    assert cached.submit(origin).result() == "ours"


def test_a_stop_does_not_wait_for_an_import(pool, site, gate):
    (site[0] / "slow.py").write_text(
        f"import time; open('{gate.folder}/started', 'w').write('1'); time.sleep(99)"
    )
    job = pool.options(preload="slow", env=site[1]).submit(echo)
    gate.reached()
    assert job.stop().wait(30)


def test_a_wrong_name_is_refused(pool):
    with pytest.raises(InvalidInput, match="names no module"):
        pool.options(preload=["numpy, scipy"])


def test_a_job_ends_as_a_program_would_however_quickly(pool, project):
    def job(how):
        import atexit
        import ctypes
        import gc
        import threading

        if "file" in how:
            current_job().file = open("out", "w")  # noqa: SIM115
            current_job().file.write("kept")
            gc.freeze() if "frozen" in how else None
        elif how == "atexit":
            atexit.register(Path("out").write_text, "kept")
        elif how == "thread":
            threading.Timer(0.05, Path("out").write_text, ["kept"]).start()
        else:
            libc = ctypes.CDLL(None)
            libc.fopen.restype = ctypes.c_void_p
            libc.fputs(b"kept", ctypes.c_void_p(libc.fopen(b"out", b"w")))

    for ended in pool.sweep(job, how=["open file", "frozen file", "atexit", "thread", "C library"]):
        ended.result()
        assert ended.download("out", project.root.parent).read_text() == "kept", ended


@pytest.mark.parametrize("signum", [9, 15])
def test_a_fork_that_is_killed_while_it_waits_costs_no_job(cluster, signum):
    worker = cluster.worker()
    cluster.pool.submit(abs, 1).result()
    [fork_server] = psutil.Process(worker.pid).children()
    [spare] = until(fork_server.children)
    spare.send_signal(signum)
    until(lambda: spare.status() == psutil.STATUS_ZOMBIE)
    assert cluster.pool.submit(abs, -2).result() == 2


def test_a_job_that_was_preloaded_too_early_says_so_and_is_not_cached(pool):
    results(pool, with_numpy(), 1)
    early, again = (pool.options(cache=True).submit(with_numpy(), "1") for _ in range(2))
    assert (early.result()["preloaded"], again.result()["preloaded"]) == (True, False)
    assert "It set OPENBLAS_NUM_THREADS after" in early.logs()


def test_a_functions_own_copy_of_a_package_is_never_replaced(pool, project):
    def version():
        sys.path.insert(0, "third_party")
        import scipy

        return scipy.__version__

    project.write({"third_party/scipy/__init__.py": "__version__ = 'ours'"})
    assert results(pool, version) == ["ours"] * 3


@pytest.mark.parametrize("preload", [None, False])
def test_modules_named_like_pythons_own_break_no_job(pool, project, monkeypatch, preload):
    project.write(dict.fromkeys(["platform.py", "string.py", "ast.py"], "raise ValueError"))
    monkeypatch.setattr(sys, "path", [*sys.path, str(project.root)])
    assert results(pool.options(preload=preload), lambda: Path("a"), 2) == [Path("a")] * 2


def test_a_function_can_set_its_streams_up_anew(pool):
    def job():
        for stream in (sys.stdin, sys.stdout, sys.stderr):
            stream.reconfigure(encoding="ascii", errors="replace")
        print("é")

    found = pool.submit(job)
    assert found.result() is None
    assert found.logs() == "?\n"
