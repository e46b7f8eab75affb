import os
import shutil
import subprocess
import sys
from importlib import metadata

import pytest
from packaging.requirements import Requirement

from tests.support.cluster import REPOSITORY, jobyard


def lend_declared_dependencies(name, packages, extras):
    """Link in what an installer would fetch, and no more, so that an undeclared import fails."""
    for requirement in map(Requirement, metadata.requires(name) or ()):
        marker = requirement.marker
        if marker and not any(marker.evaluate({"extra": extra}) for extra in {"", *extras}):
            continue
        distribution = metadata.distribution(requirement.name)
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(distribution.locate_file(top))
        lend_declared_dependencies(requirement.name, packages, requirement.extras)


def test_a_wheel_built_from_a_git_url_runs_a_job_outside_the_checkout(embedded, tmp_path):
    def run(*command, cwd=None):
        return subprocess.run(
            command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    clone, venv = tmp_path / "repository", tmp_path / "venv"
    shutil.copytree(REPOSITORY, clone, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    run("git", "init", "-q", cwd=clone)
    run("git", "add", ".", cwd=clone)
    run(
        "git",
        "-c",
        "user.name=T",
        "-c",
        "user.email=t@example.com",
        "commit",
        "-qm",
        "T",
        cwd=clone,
    )
    pip = [sys.executable, "-m", "pip", "-q"]
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, f"git+file://{clone}")
    shutil.rmtree(clone)

    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(*pip, "--python", venv / "bin/python", "install", "--no-deps", *tmp_path.glob("*.whl"))
    [packages] = venv.glob("lib/*/site-packages")
    lend_declared_dependencies("jobyard", packages, set())

    assert run(venv / "bin/jobyard", "run", "--wait", "--", "echo", "hello").endswith("hello\n")
    code = "import tasks_pkg as t; print(t.Pool().submit(lambda: t.__file__).result(), end='')"
    assert run(venv / "bin/python", "-c", code) == str(packages / "tasks_pkg/__init__.py")
    assert (packages / "tasks_pkg/py.typed").exists()


@pytest.mark.long
def test_the_demo_trains_on_a_pool_of_its_own_and_leaves_nothing_running(embedded):
    env = os.environ | {"JOBYARD_URL": f"redis+socket://{embedded}/not-to-be-touched"}
    printed = subprocess.check_output(
        [sys.executable, REPOSITORY / "examples/demo.py", report := embedded.with_name("r.html")],
        env=env,
        text=True,
    )
    first, second = (table.splitlines()[1:] for table in printed.split("\n\n")[0:4:2])
    assert [row.split()[3] for row in first] == ["completed"] * 4
    assert sorted(row.endswith("yes") for row in second) == [False] * 2 + [True] * 4
    assert "accuracy 0.9" in printed
    assert "Plotly.newPlot" in report.read_text()
    assert not embedded.exists()
    assert "not up" in jobyard("down").stderr


@pytest.mark.parametrize(
    ("name", "last_words"),
    [
        ("pipeline", "True True False"),
        ("federated", "0.9"),
        ("scoring", "2 loads, 997 pictures, 9"),
    ],
)
def test_an_example_runs(shared, name, last_words):
    script = shutil.copy(REPOSITORY / f"examples/{name}.py", ".")
    printed = subprocess.check_output([sys.executable, script], text=True)
    assert last_words in printed.splitlines()[-1]
