"""A lock file, a requirements file or a script's block as the environment."""

import sys

import pytest

from tasks_pkg import JobFailed
from tests.support.environments.index import Index, make_wheel
from tests.support.environments.lab import run_uv

REPORT = "--", "python", "report.py"
PYPROJECT = """
[project]
name = "study"
version = "1"
requires-python = ">=3.11"
dependencies = ["alpha>=2", "linter; sys_platform == 'win32'"]
"""
FOR_A_MAC = """
lock-version = "1.0"
created-by = "pip"
[[packages]]
name = "alpha"
version = "1.0"
wheels = [{path = "alpha-1.0-py3-none-macosx_11_0_arm64.whl", hashes = {sha256 = "0"}}]
"""


def with_block(lab, *lines):
    block = "".join(f"# {line}\n" for line in ("/// script", *lines, "///"))
    lab.project.write({"script.py": block + (lab.project.root / "report.py").read_text()})


def lock(lab, name):
    lab.project.write({"pyproject.toml": PYPROJECT})
    run_uv("lock", "--python", sys.executable)
    if name != "uv.lock":
        run_uv("export", "--frozen", "-o", name)


def test_loose_requirements_are_resolved_once_at_submission(lab):
    lab.index.publish("beta", "1.0", requires=["alpha"])
    lab.project.write({"requirements.txt": "beta  # and what it needs\n"})
    job = lab.run("--environment", "requirements.txt", *REPORT)
    lab.index.publish("alpha", "3.0")
    lab.node()
    assert job.result() == {"alpha": "2.0"}
    assert lab.run("--environment", "requirements.txt", *REPORT).result() == {"alpha": "3.0"}


@pytest.mark.parametrize("name", ["uv.lock", "pylock.toml", "requirements.txt"])
def test_a_lock_file_gives_its_packages_for_linux(lab, name):
    lock(lab, name)
    lab.index.publish("alpha", "3.0")
    lab.node()
    job = lab.run("--environment", name, *REPORT)
    assert job.result() == {"alpha": "2.0"}
    assert job.packages() == {"alpha": "2.0"}


@pytest.mark.parametrize("name", ["uv.lock", "pylock.toml", "requirements.txt"])
def test_a_lock_files_hashes_are_checked(lab, name):
    lock(lab, name)
    job = lab.run("--environment", name, *REPORT)
    lab.index.publish("alpha", "2.0", files={"alpha/tampered.py": ""})
    lab.node()
    with pytest.raises(JobFailed, match="Hash mismatch"):
        job.result()


@pytest.mark.parametrize("newline", ["\n", "\r"])
def test_the_hashes_of_an_included_file_are_checked_and_not_the_indexs(lab, newline):
    pin = f"alpha==1.0 \\{newline}    --hash=sha256:{'0' * 64}{newline}"
    lab.project.write({"dev.txt": "-r more/base.txt", "more/base.txt": pin})
    lab.node()
    with pytest.raises(JobFailed, match="Hash mismatch"):
        lab.run("--environment", "dev.txt", *REPORT).result()


def test_uv_run_uses_the_built_environment(lab):
    lock(lab, "uv.lock")
    lab.node()
    job = lab.run("--environment", "mine", "--", "uv", "run", "report.py")
    assert (job.result(), job.files()) == ({"alpha": "1.0"}, [])


def test_uv_sync_leaves_the_built_environment_alone(lab):
    lock(lab, "uv.lock")
    lab.node()
    job = lab.run("--environment", "mine", "--", "uv sync; python report.py")
    assert job.result() == {"alpha": "1.0"}


def test_a_missing_package_is_to_be_added_to_the_file(lab):
    lab.project.write({"r.txt": "linter"})
    lab.node()
    with pytest.raises(JobFailed, match=r"Add the package that has 'alpha' to r\.txt"):
        lab.run("--environment", "r.txt", *REPORT).result()


def test_a_projects_own_package_and_a_wheel_by_path_come_along(lab):
    make_wheel(lab.own, "local", "0.3")
    lab.project.write(
        {
            "pyproject.toml": PYPROJECT,
            "src/study/__init__.py": "NAME = 'study'",
            "requirements.txt": f"-e .\n{lab.own}/local-0.3-py3-none-any.whl\n",
        }
    )
    lab.node()
    code = "import alpha, local, study; print(alpha.VERSION, local.VERSION, study.NAME)"
    job = lab.run("--environment", "requirements.txt", "--", "python", "-c", code)
    job.result()
    assert job.logs().endswith("2.0 0.3 study\n")


def test_the_projects_that_a_file_lists_by_path_count_in_the_cache(lab):
    lab.node()
    for name in ("first", "second"):
        pyproject = '[project]\nname = "alpha"\nversion = "1"'
        lab.project.write(
            {f"{name}/pyproject.toml": pyproject, f"{name}/alpha.py": f"VERSION = {name!r}"}
        )
    for name in ("first", "second"):
        lab.project.write({"r.txt": f"-e ./{name}"})
        assert lab.run("--cache", "--environment", "r.txt", *REPORT).result() == {"alpha": name}


def test_an_index_that_the_file_names_is_used_besides_the_nodes(lab, tmp_path):
    other = Index(tmp_path / "other")
    try:
        other.publish("alpha", "2.0+special")
        lab.project.write({"r.txt": f"--extra-index-url {other.url}\nalpha==2.0+special\nlinter"})
        lab.node()
        assert lab.run("--environment", "r.txt", *REPORT).result() == {"alpha": "2.0+special"}
    finally:
        other.close()


def test_a_scripts_block_is_used_if_the_job_runs_on_a_built_environment(lab):
    with_block(lab, 'dependencies = ["alpha==2.0"]')
    lab.node("alpha==1.0", queues="plain")
    lab.node("alpha==1.0", queues="building", JOBYARD_ENVIRONMENT="mine")
    lab.node(queues="bare")

    def version(queue, *flags):
        return lab.run("-q", queue, *flags, "--", "python", "script.py").result()["alpha"]

    assert [version(queue) for queue in ("plain", "building", "bare")] == ["1.0", "2.0", "2.0"]
    assert version("plain", "--environment", "script.py") == "2.0"
    assert version("building", "--environment", "mine") == "1.0"


def test_an_edit_to_the_block_is_a_miss(lab):
    lab.node(JOBYARD_ENVIRONMENT="mine")
    for version in ("1.0", "2.0"):
        with_block(lab, f'dependencies = ["alpha=={version}"]')
        assert lab.run("--cache", "--", "python script.py").result() == {"alpha": version}


def test_a_block_that_cannot_be_resolved_does_not_stop_a_job_that_needs_no_build(lab):
    with_block(lab, 'dependencies = ["no-such-package"]')
    lab.node("alpha==2.0")
    assert lab.run("--", "python", "script.py").result() == {"alpha": "2.0"}


def test_a_node_fetches_a_python_that_it_lacks(lab):
    with_block(lab, 'requires-python = "==3.10.*"', 'dependencies = ["alpha"]')
    lab.node()
    job = lab.run("--environment", "script.py", "--", "python -V; python script.py")
    assert job.result() == {"alpha": "2.0"}
    assert "\nPython 3.10." in job.logs()


def test_a_function_may_have_any_version_of_what_jobyard_needs(lab):
    for name, version in [("redis", "1.0"), ("msgspec", "0.1"), ("cloudpickle", "1.0")]:
        lab.index.publish(name, version)
    lab.project.write({"requirements.txt": "redis\nmsgspec\ncloudpickle\n"})
    lab.node()
    [job] = lab.script("""
        def versions():
            import msgspec, redis
            current_job().log(step=1, loss=1)
            return redis.VERSION, msgspec.VERSION
        print(pool.options(environment="requirements.txt").submit(versions).id)
    """)
    assert job.result() == ("1.0", "0.1")
    assert "cloudpickle 1.0 is too old to load a function" in job.logs()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("r.txt", "alpha==9", "cannot be resolved for Linux. uv says: No solution found"),
        ("r.txt", "alpha=1.0", "alpha=1.0"),
        ("r.txt", "./gone.whl", "gone.whl"),
        ("s.py", "import alpha", "s.py cannot describe an environment. Give a uv.lock"),
        ("s.py", "# /// script\n# dependencies = [\n# ///", "s.py has invalid TOML"),
        ("s.py", '# /// script\n# requires-python = "<3"\n# ///', "which no Python from 3.8"),
        ("environment.yml", "name: x", "cannot describe an environment"),
        ("pylock.toml", 'lock-version = "1.0"', "is not a valid lock file"),
        ("pylock.toml", FOR_A_MAC, "no wheel of alpha for Python 3."),
        ("r.txt", "@EXPLICIT\n", "lists conda's packages"),
        ("uv.lock", "<<<<<<< HEAD", "uv.lock has invalid TOML"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(lab, name, text, cause):
    lab.project.write({name: text})
    assert cause in lab.refusal("--environment", name, *REPORT)
    assert not lab.cluster.pool.list_jobs()


def test_a_mistyped_environment_is_refused(lab):
    assert "Or write mine or node" in lab.refusal("--environment", "mien", *REPORT)
    assert "Only a clone" in lab.refusal("--environment", "original", *REPORT)
