"""environment="mine" gives a job its submitter's packages, on a node that has none of them."""

import shutil
import subprocess
import sys

import pytest

from tasks_pkg import JobFailed
from tests.support.environments.index import make_wheel
from tests.support.environments.lab import builds_in, built_on
from workers.environments import conda_install

MINE = "--environment", "mine"
REPORT = "--", "python", "report.py"
# It needs nothing from an index.
BACKEND = """
import pathlib, shutil, sys
def build_wheel(folder, *_, **__):
    return pathlib.Path(shutil.copy(next(pathlib.Path("dist").glob("*.whl")), folder)).name
build_editable = build_wheel
"""


def make_project(folder, name, files=None):
    """Make a project that builds to a wheel of version 0.1."""
    make_wheel(folder / "dist", name, "0.1", files=files)
    (folder / "dist/backend.py").write_text(BACKEND)
    system = 'requires = []\nbuild-backend = "backend"\nbackend-path = ["dist"]'
    (folder / "pyproject.toml").write_text(f"[build-system]\n{system}\n")


def install_editable(lab, folder, name):
    """Install a project whose package is in its folder `src`."""
    (folder / "src" / name).mkdir(parents=True)
    make_project(folder, name, {f"{name}.pth": f"{folder}/src\n"})
    lab.submitter.install("-e", folder)
    shutil.rmtree(lab.submitter.packages / name)
    return folder / "src" / name / "__init__.py"


def test_a_command_has_exactly_the_submitters_packages(lab):
    lab.node("alpha==2.0", "linter")
    assert lab.run(*MINE, *REPORT).result() == {"alpha": "1.0"}
    with pytest.raises(JobFailed, match="No module named 'linter'"):
        lab.run(*MINE, "--", "python", "-c", "import linter").result()


def test_a_function_runs_there_and_can_log(lab):
    lab.node()
    [job] = lab.script("""
        import alpha
        class Answer(str): pass
        def work():
            current_job().log(loss=0.5)
            return Answer(alpha.VERSION)
        print(pool.options(environment="mine").submit(work).id)
    """)
    assert job.result() == "1.0"
    assert job.metric("loss").last == 0.5


def test_a_command_can_import_jobyard_and_run_its_packages_programs(lab):
    lab.node()
    code = "from tasks_pkg import current_job; current_job().log(loss=2)"
    job = lab.run(*MINE, "--", f"alpha-version && python -c '{code}'")
    job.result()
    assert job.logs().endswith("1.0\n")
    assert job.metric("loss").last == 2


def test_the_submitters_python_by_its_path_stands_for_the_built_one(lab):
    lab.node()
    assert lab.run(*MINE, "--", lab.submitter.python, "report.py").result() == {"alpha": "1.0"}


def test_a_node_whose_interpreter_matches_builds_nothing(lab):
    worker = lab.cluster.worker()
    job = lab.run(*MINE, *REPORT)
    assert job.result() == {"alpha": "1.0"}
    assert (builds_in(job), built_on(worker)) == (0, [])


def test_a_queued_job_keeps_its_packages_when_the_submitter_upgrades(lab):
    job = lab.run(*MINE, *REPORT)
    lab.submitter.install("alpha==2.0")
    lab.cluster.worker()
    assert job.result() == {"alpha": "1.0"}


def test_editing_code_builds_nothing_and_installing_does(lab):
    lab.node()
    lab.run(*MINE, *REPORT).result()
    lab.project.write({"report.py": "import alpha\nprint('{\"edited\": 1}')"})
    edited = lab.run(*MINE, *REPORT)
    assert (edited.result(), builds_in(edited)) == ({"edited": 1}, 0)
    lab.submitter.install("linter")
    changed = lab.run(*MINE, *REPORT)
    changed.result()
    assert builds_in(changed) == 1


def test_a_package_from_a_path_is_shipped(lab):
    data = {"local-0.1.data/scripts/tool": "#!python\nprint('tool')\n", "local/a b.txt": "data"}
    wheel = make_wheel(lab.own, "local", "0.1", files=data)
    lab.submitter.install(wheel)
    wheel.unlink()
    lab.node()
    code = "import local; print(open(local.__path__[0] + '/a b.txt').read())"
    job = lab.run(*MINE, "--", f'local-version && tool && python -c "{code}"')
    job.result()
    assert job.logs().endswith("0.1\ntool\ndata\n")


def test_a_package_from_git_is_installed_at_its_commit(lab):
    repository = lab.index.folder / "repository"
    make_project(repository, "fromgit")

    def git(*args):
        who = "-c", "user.name=test", "-c", "user.email=test@localhost"
        subprocess.run(["git", *who, *args], cwd=repository, check=True, capture_output=True)

    def commit():
        git("add", ".")
        git("commit", "-m", "change")
        git("update-server-info")

    git("init")
    commit()
    lab.submitter.install(f"git+{lab.index.url.removesuffix('simple')}repository/.git")
    make_project(repository, "fromgit", {"fromgit/__init__.py": "def main(): print('later')"})
    commit()
    lab.node()
    job = lab.run(*MINE, "--", "fromgit-version")
    job.result()
    assert job.logs().endswith("\n0.1\n")
    assert "fromgit @ git+http://127.0.0.1" in job.lock_file()


@pytest.mark.parametrize("where", ["in the project", "outside"])
def test_an_editable_install_goes_by_path_with_its_version_and_programs(lab, where):
    folder = lab.own / "library" if where == "outside" else lab.project.root
    source = install_editable(lab, folder, "library")
    lab.node()
    line = (
        "python -c 'import importlib.metadata as m; print(m.version(\"library\"))'; library-version"
    )
    jobs = []
    for word in ("first", "second"):
        source.write_text(f"def main(): print({word!r})")
        jobs.append(lab.run(*MINE, "--cache", "--", line))
        jobs[-1].result()
        assert jobs[-1].logs().endswith(f"0.1\n{word}\n")
    assert builds_in(*jobs) == 1
    assert lab.run(*MINE, "--cache", "--", line).cached


def test_editable_installs_that_are_made_together_are_told_apart(lab):
    names = "one", "two", "three", "four"
    for name in names:
        make_project(lab.own / name, name, {f"{name}.pth": f"{lab.own / name}\n"})
        (lab.own / name / f"space_{name}").mkdir()
        (lab.own / name / f"space_{name}/member.py").touch()
    lab.submitter.install(*(word for name in names for word in ("-e", lab.own / name)))
    lab.node()
    code = "; ".join(f"import space_{name}.member" for name in names)
    assert lab.run(*MINE, "--", "python", "-c", code).result() is None


def test_a_data_file_of_an_outside_editable_install_counts_in_the_cache(lab):
    source = install_editable(lab, lab.own / "library", "library")
    source.write_text("def main(): print(open(__path__[0] + '/data.txt').read())")
    lab.node()
    for word in ("first", "second"):
        source.with_name("data.txt").write_text(word)
        job = lab.run(*MINE, "--cache", "--", "library-version")
        job.result()
        assert job.logs().endswith(f"{word}\n")


def test_a_package_that_is_too_large_to_ship_is_refused_only_if_it_must_be_built(lab):
    source = install_editable(lab, lab.own / "library", "library")
    source.touch()
    with open(source.with_name("weights.bin"), "wb") as file:
        file.truncate(60_000_000)
    refusal = lab.refusal(*MINE, *REPORT)
    assert "The editable install library has over 50" in refusal
    assert "install it from an index" in refusal
    lab.node()
    with pytest.raises(JobFailed, match=r"(?s)No module named 'alpha'.*library has over 50"):
        lab.run(*REPORT).result()


def test_a_gpu_job_is_refused_the_submitters_cpu_build(lab):
    lab.index.publish("torch", "2.0+cpu")
    lab.submitter.install("torch")
    assert "torch 2.0+cpu is a build for the CPU" in lab.refusal(*MINE, "--gpus", 1, *REPORT)
    lab.node()
    assert lab.run(*MINE, *REPORT).result() == {"alpha": "1.0"}


@pytest.mark.parametrize("version", ["2.0", "2.0+cu126"])
def test_a_node_never_takes_a_cpu_build_for_another(lab, tmp_path, version):
    wheel = lab.index.publish("torch", version)
    lab.submitter.install("torch")
    wheels = shutil.copytree(lab.index.folder, tmp_path / "wheels")
    make_wheel(wheels, "torch", "2.0+cpu")
    (wheels / wheel.name).unlink()
    lab.node(JOBYARD_WHEELS=wheels)
    job = lab.run(*MINE, "--", "torch-version")
    with pytest.raises(JobFailed, match=r"could not be built.*torch"):
        job.result()
    shutil.copy(wheel, wheels)
    job.resume().result()
    assert job.logs().endswith(f"\n{version}\n")


def test_a_conda_environment_is_rebuilt_with_what_pip_has_added(lab, tmp_path):
    prefix = lab.own / "conda"
    command = [sys.executable, conda_install.__file__, prefix, tmp_path / "cache", "python 3.12.*"]
    subprocess.run(command, check=True)
    # Under `uv tool`, a command gets the Python that is on PATH.
    (lab.submitter.folder / "uv-receipt.toml").touch()
    subprocess.run(
        [sys.executable, "-m", "uv", "pip", "install", "-q", "-p", prefix, "alpha==2.0"], check=True
    )
    lab.node()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{prefix}/bin", prepend=":")
        job = lab.run(*MINE, "--", "python -V; ls $CONDA_PREFIX/conda-meta; python report.py")
    assert job.result() == {"alpha": "2.0"}
    for record in prefix.glob("conda-meta/*.json"):
        assert record.name in job.logs()
    assert "Python 3.12." in job.logs()


def test_packages_are_preloaded_in_a_built_environment(lab):
    code = "import os; LOADED_BY = os.getpid()"
    lab.index.publish("heavy", "1.0", files={"heavy/__init__.py": code})
    lab.submitter.install("heavy")
    lab.node()
    [job] = lab.script("""
        def was_preloaded():
            import heavy, os
            return heavy.LOADED_BY != os.getpid()
        print(pool.options(environment="mine", preload="heavy").submit(was_preloaded).id)
    """)
    assert job.result() is True
