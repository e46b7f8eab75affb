"""`python train.py` is forked from a server that has its imports, and cannot tell."""

import re
import subprocess
import sys

import psutil
import pytest

from tests.support.cluster import is_alive
from tests.support.environments.virtualenv import Virtualenv
from tests.support.inside import ended, until

OPENING = 'import sys\nFORKED = "numpy" in sys.modules\nimport numpy.random\nprint(FORKED)\n'

SURROUNDINGS = """
import gc, inspect, os, signal, threading, traceback, warnings
main = sys.modules["__main__"]
print(__name__, __file__, __package__, __spec__ and __spec__.name, type(__loader__), dir(main))
print(sys.argv, sys.orig_argv, sys.path, sys.executable, sys.flags, sys.warnoptions, os.getcwd())
print(sorted(os.environ), os.environ["PYTHONPATH"], os.environ["JOBYARD_PARAMS"])
print([(signum, signal.getsignal(signum)) for signum in signal.valid_signals()])
print(signal.pthread_sigmask(signal.SIG_BLOCK, []), signal.set_wakeup_fd(-1))
print([(s.name, s.encoding, s.errors, s.seekable(), s.write_through, s.line_buffering)
       for s in (sys.stdin, sys.stdout, sys.stderr)], repr(sys.stdin.read()))
print(sorted(os.listdir("/proc/self/fd")), os.getsid(0) == os.getpid(), threading.active_count())
print(len(inspect.stack()), warnings.filters, gc.isenabled(), "tasks_pkg" in sys.modules)
traceback.print_stack(file=sys.stdout)
"""
IN_CHILDREN = """
import multiprocessing, os
def square(x):
    return x * x, __name__, os.getcwd()
if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
        print(pool.map(square, [1, 2]))
"""
AT_THE_END = """
import atexit, threading
class Noisy:
    def __del__(self):
        print("freed")
kept = Noisy()
atexit.register(print, "at exit")
threading.Timer(0.05, print, ["in a thread"]).start()
unclosed = open("out", "w")
unclosed.write("kept")
"""
LAZY = """
import importlib.util
spec = importlib.util.find_spec("this")
spec.loader = importlib.util.LazyLoader(spec.loader)
sys.modules["this"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["this"])
"""
CASES = {
    "a lazy module": (LAZY, "python train.py"),
    "a quick end": ("import atexit; atexit.register(print, 'at exit'); exit(4)", "python train.py"),
    "a script": (SURROUNDINGS, "python train.py --lr 0.1 é"),
    "flags": (SURROUNDINGS, "python3 -uO -Wdefault ./train.py"),
    "a script in a folder": (SURROUNDINGS, f"{sys.executable} pkg/train.py -m x"),
    "a module": (SURROUNDINGS, "python -m pkg.train 1"),
    "a package": (SURROUNDINGS, "python -m pkg"),
    "an exit code": ("sys.exit(3)", "python train.py"),
    "an exit message": ("sys.exit('no data')", "python train.py"),
    "a traceback": ("def f(): 1 / 0\nf()", "python train.py"),
    "a module's traceback": ("import nowhere.at_all_", "python -m pkg"),
    "Ctrl-C": ("raise KeyboardInterrupt", "python train.py"),
    "a crash": ("import os; os.abort()", "python train.py"),
    "a warning": ("import warnings; warnings.warn('old', stacklevel=2)", "python train.py"),
    "the end": (AT_THE_END, "python train.py"),
    "forked children": (IN_CHILDREN, "python train.py fork"),
    "spawned children": (IN_CHILDREN, "python train.py spawn"),
    "a seed": ("numpy.random.seed(1); print(numpy.random.rand())", "python train.py"),
    "metrics": ("import tasks_pkg; tasks_pkg.current_job().log(acc=1)", "python train.py"),
}


def was_forked(job):
    first, _, _ = ended(job).logs().partition("\n")
    return {"True": True, "False": False}[first]


def all_that_shows(job):
    """Stdout and stderr are read side by side, so the lines are sorted."""
    _, *lines = re.sub(r"job_folders/\w+|0x\w+", "", job.logs()).splitlines()
    files = {name: job.download(name, f"../{job.id}").read_text() for name in job.files()}
    return job.status, job.attempts[-1].detail, sorted(lines), files, job.metrics


@pytest.mark.parametrize("case", CASES)
def test_a_script_does_the_same_whether_it_is_forked_or_not(pool, project, case):
    body, command = CASES[case]
    project.write(dict.fromkeys(["train.py", "pkg/train.py", "pkg/__main__.py"], OPENING + body))
    pool = pool.options(cache="refresh" if "module" in case else False)
    forked = pool.run(command.split())
    assert was_forked(forked)
    plain = pool.options(preload=False).run(command.split())
    assert not was_forked(plain)
    assert all_that_shows(forked) == all_that_shows(plain)


def test_a_sweep_shares_a_server_for_each_slot_and_no_random_state(cluster, project):
    body = """
import json, multiprocessing, os, random, tempfile
key = bytes(multiprocessing.current_process().authkey).hex()
draws = [numpy.random.rand(), random.random(), tempfile.mktemp(), key, os.environ["JOBYARD_JOB_ID"]]
print(json.dumps({"server": os.getppid(), "draws": draws}))
"""
    project.write({"train.py": "import joblib\n" + OPENING + body})
    cluster.worker()
    results = cluster.pool.sweep(["python", "train.py"], seed=[1, 2, 3]).results()
    assert len({result["server"] for result in results}) == 1
    assert len({draw for result in results for draw in result["draws"]}) == 15


def test_a_variable_that_is_set_before_an_import_has_its_effect(pool, project):
    setting = "import os\nos.environ['NUMPY_MADVISE_HUGEPAGE'] = '{}'\n"
    show = "print(numpy._core.multiarray._get_madvise_hugepage())"
    for value in (0, 1):
        project.write({"setup_env.py": setting.format(value)})
        for start in (setting.format(value), "import setup_env\n"):
            project.write({"train.py": start + OPENING + show})
            assert ended(pool.run(["python", "train.py"])).logs() == f"False\n{bool(value)}\n"


@pytest.mark.parametrize("name", ["select.py", "socket/__init__.py", "sitecustomize.py"])
def test_a_module_that_would_hide_a_preloaded_one_means_a_plain_start(pool, project, name):
    project.write({"train.py": OPENING})
    cached = pool.options(cache=True)
    assert was_forked(cached.run(["python", "train.py"]))
    project.write({name: ""})
    assert not was_forked(cached.run(["python", "train.py"]))


def test_a_script_that_may_load_a_library_of_the_project_is_started_plainly(pool, project):
    project.write({"train.py": OPENING})
    for folders, is_forked in [("/opt/lib:lib", False), ("/opt/lib", True)]:
        job = pool.options(env={"LD_LIBRARY_PATH": folders}).run(["python", "train.py"])
        assert was_forked(job) == is_forked


@pytest.mark.parametrize(
    ("command", "env", "reason"),
    [
        ("python train.py", {"LD_LIBRARY_PATH": "lib"}, "has a relative path"),
        ("python late.py", {}, "at the top of the script"),
        ("python -X dev train.py", {}, "does not simply run a script"),
    ],
)
def test_a_job_that_asks_for_preloading_in_vain_is_told_why(pool, project, command, env, reason):
    project.write({"train.py": OPENING, "late.py": "print()\n" + OPENING})
    job = pool.options(preload=["numpy"], env=env).run(command.split())
    assert re.search(f"Nothing was preloaded: .*{reason}", ended(job).logs())


def test_a_job_is_told_which_of_the_packages_that_it_names_were_not_preloaded(pool, project):
    project.write({"train.py": OPENING + "import scipy"})
    job = pool.options(preload=["numpy", "scipy"]).run(["python", "train.py"])
    assert "Not preloaded: scipy. " in ended(job).logs()


def test_reading_the_imports_adds_nothing_to_what_the_cache_compares(pool, project):
    project.write({"train.py": OPENING + "import used", "used.py": "", "unused.py": ""})
    cached = pool.options(cache=True)
    assert was_forked(cached.run(["python", "train.py"]))
    project.write({"unused.py": "x = 1", "new.py": ""})
    assert ended(cached.run(["python", "train.py"])).cached
    project.write({"used.py": "x = 1"})
    assert not ended(cached.run(["python", "train.py"])).cached


def test_a_stop_reaches_the_scripts_own_handler(pool, project, gate):
    body = f"""
import signal, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(print("saved")))
print(1, file=open("{gate.folder}/started", "w"), flush=True)
time.sleep(99)
"""
    project.write({"train.py": OPENING + body})
    job = pool.run(["python", "train.py"])
    gate.reached()
    assert was_forked(job.stop())
    assert "saved" in job.logs()


@pytest.fixture
def installed(tmp_path):
    return Virtualenv(tmp_path / "venv")


def run_with_odd(virtualenv, project, body=""):
    """Run a script whose first import is of a package that the user trusts. Return its log."""
    project.write(
        {"train.py": OPENING.replace("numpy.random", "odd").replace("numpy", "odd") + body}
    )
    words = ["run", "--wait", "--preload", "odd", "--", "python", "train.py"]
    command = [virtualenv.python, "-P", "-m", "tasks_pkg", *words]
    return subprocess.check_output(command, text=True, timeout=90)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("print('hello')", "prints something"),
        ("import warnings; warnings.warn('old', DeprecationWarning, 2)", "prints something"),
        ("import threading; threading.Timer(0.5, int).start()", "starts a thread"),
        ("import os; os.getcwd() == '/' and os._exit(1)", "ended the process"),
        ("import tasks_pkg", "imports tasks_pkg"),
    ],
)
def test_a_package_that_a_script_would_notice_is_not_preloaded(
    shared, project, installed, source, words
):
    (installed.packages / "odd.py").write_text(source)
    log = run_with_odd(installed, project)
    assert words in log
    assert "False" in log


def test_a_trusted_package_is_preloaded_unless_the_user_customizes_python(
    shared, project, installed
):
    (installed.packages / "odd.py").touch()
    assert "True" in run_with_odd(installed, project)
    (installed.packages / "sitecustomize.py").touch()
    assert "sitecustomize.py would run too late" in run_with_odd(installed, project)


def test_a_preloaded_library_finishes_the_files_that_a_script_leaves_open(pool, project, installed):
    (installed.packages / "odd.py").write_text("import sqlite3")
    body = "db = odd.sqlite3.connect('db'); db.executescript('pragma journal_mode=wal; vacuum')"
    assert "True" in run_with_odd(installed, project, body)
    assert pool.list_jobs()[0].files() == ["db"]


def test_a_fork_server_that_is_killed_runs_no_script_and_costs_no_job(cluster, project, gate):
    project.write(
        {"train.py": OPENING + f"print(sys.argv[1], file=open('{gate.folder}/ran', 'a'))"}
    )
    worker = cluster.worker()
    assert was_forked(cluster.pool.run(["python", "train.py", "first"]))
    [server] = psutil.Process(worker.pid).children()
    server.kill()
    until(lambda: not is_alive(server.pid))
    assert was_forked(cluster.pool.run(["python", "train.py", "second"]))
    assert gate.marks("ran") == ["first", "second"]
