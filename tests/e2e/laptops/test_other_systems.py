"""A client that lacks what macOS or Windows lacks, with a pool on Linux."""

import os
import subprocess
import sys

import pytest

from tests.support.cluster import REPOSITORY, jobyard
from tests.support.web.dashboard import Dashboard

NAMES = {"darwin": "macOS", "win32": "Windows"}
on_windows = pytest.mark.parametrize("laptop", ["win32"], indirect=True)
on_macos = pytest.mark.parametrize("laptop", ["darwin"], indirect=True)

TRAIN = """\
import sys
print("acc", sys.argv[-1])
open("model.txt", "w").write("weights")
"""
SCRIPT = """\
from pathlib import Path
from tasks_pkg import Pool, current_job

def read(path):
    current_job().log(step=0, loss=1)
    return path.read_text(), Path("out")

pool = Pool()
assert pool.submit(read, Path(__file__).with_name("data.txt")).result() == ("text", Path("out"))
assert list(pool.map(abs, [-1, -2])) == [1, 2]
with pool.executor() as executor:
    assert executor.submit(pow, 2, 3).result() == 8
assert read(Path("data.txt"))[0] == "text"
"""
IMPORT_ALL = """\
import importlib, pkgutil

for name in ("batchfile", "cli", "client", "report", "service", "web"):
    package = importlib.import_module(f"tasks_pkg.{name}")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
import tasks_pkg.integrations.hydra.sweep, tasks_pkg.integrations.joblib
"""


@pytest.fixture(params=NAMES)
def laptop(request, tmp_path):
    """The variables of a process on that system."""
    return {
        "TEST_SYSTEM": request.param,
        "PYTHONPATH": str(REPOSITORY / "tests" / "support" / "other_systems"),
        "JOBYARD_HOME": str(tmp_path / "Application Support"),
    }


def run_python(laptop, *args):
    subprocess.run([sys.executable, *args], env=os.environ | laptop, check=True)


def test_every_module_of_the_client_imports(laptop):
    run_python(laptop, "-c", IMPORT_ALL)


def test_a_script_runs_functions(laptop, shared, project):
    project.write({"main.py": SCRIPT, "data.txt": "text"})
    run_python(laptop, "main.py")


def test_a_command_is_submitted_watched_and_fetched(laptop, shared, project, tmp_path):
    project.write({"train.py": TRAIN})
    job = jobyard("run", "lr=0.5", "--", "python", "train.py", env=laptop).stdout.strip()
    assert jobyard("logs", "-f", job, env=laptop).stdout == "acc 0.5\n"
    assert job in jobyard("ls", env=laptop).stdout
    assert "Completed" in jobyard("why", job, env=laptop).stdout
    jobyard("cp", f"{job}:model.txt", tmp_path, env=laptop)
    assert (tmp_path / "model.txt").read_text() == "weights"
    jobyard("checkout", job, tmp_path / "code", env=laptop)
    assert (tmp_path / "code" / "train.py").read_text() == TRAIN
    jobyard("du", env=laptop)


def test_a_sweep_has_a_table(laptop, shared, project):
    project.write({"train.py": TRAIN})
    words = "-n", "s", "--wait", "-m", r"acc=acc (\S+)", "lr=1,2", "--", "python", "train.py"
    jobyard("sweep", *words, env=laptop)
    assert jobyard("table", "s", env=laptop).stdout.count("completed") == 2


def test_doctor_checks_the_pool(laptop, shared):
    assert "A monitor is alive" in jobyard("doctor", env=laptop).stdout


def test_the_dashboard_is_served(laptop, shared):
    dashboard = Dashboard(shared, **laptop)
    try:
        assert dashboard.api.get("/jobs").status_code == 200
    finally:
        dashboard.stop()


@pytest.mark.parametrize(
    ("command", "fix"),
    [
        ("ls", "JOBYARD_URL=ssh://host"),
        ("up", "JOBYARD_URL=ssh://host"),
        ("down", "JOBYARD_URL=ssh://host"),
        ("worker", "JOBYARD_URL=ssh://host"),
        ("flower", "jobyard ui"),
        ("run --here -- true", "--wait"),
        ("clone 3f2a --here", "--wait"),
    ],
)
def test_what_needs_linux_says_so_in_one_line(laptop, command, fix):
    [line] = jobyard(*command.split(), env=laptop, code=2).stderr.splitlines()
    assert f"needs Linux, and this is {NAMES[laptop['TEST_SYSTEM']]}." in line
    assert fix in line
    assert not os.path.exists(laptop["JOBYARD_HOME"])


def test_doctor_asks_for_an_address(laptop):
    [line] = jobyard("doctor", env=laptop, code=1).stdout.splitlines()
    assert "JOBYARD_URL=ssh://host" in line


@on_windows
def test_windows_cannot_submit_in_place(laptop, shared):
    [line] = jobyard("run", "--in-place", "--", "true", env=laptop, code=2).stderr.splitlines()
    assert "leave out in_place" in line


@on_windows
def test_a_script_from_windows_needs_no_executable_bit(laptop, shared, project):
    project.write({"go.sh": "#!/bin/sh\necho went\n"})
    assert "went" in jobyard("run", "--wait", "--", r".\go.sh", env=laptop).stdout


@on_windows
def test_a_download_escapes_what_windows_would_misread(laptop, pool, tmp_path):
    job = pool.run(["touch", "C:x", r"..\x", "nul.txt"])
    job.result()
    jobyard("cp", f"{job.id}:", tmp_path / "got", env=laptop)
    assert sorted(os.listdir(tmp_path / "got")) == ["%6Eul.txt", "..%5Cx", "C%3Ax"]


@on_windows
def test_a_checkout_on_windows_names_the_links_that_it_lacks(laptop, pool, project, tmp_path):
    project.write({"train.py": TRAIN})
    (project.root / "link.py").symlink_to("train.py")
    job = pool.options(draft=True).run(["true"])
    said = jobyard("checkout", job.id, tmp_path / "code", env=laptop).stderr
    assert "not made on Windows: link.py" in said
    assert not os.path.lexists(tmp_path / "code" / "link.py")


@on_macos
def test_files_that_differ_only_in_case_are_not_merged(laptop, pool, tmp_path):
    job = pool.run(["touch", "a", "A"])
    job.result()
    said = jobyard("cp", f"{job.id}:", tmp_path / "got", env=laptop, code=2).stderr
    assert "'A' and 'a' would be one file" in said
